import dataclasses

import pytest
import torch

from sdc.tasks.core.storage import LocalFolder
from sdc.tasks.training.learner import Learner
from sdc.tasks.training.output import choose_on_validation
from sdc.tasks.training.plan import place_runs, plan_runs
from sdc.tasks.training.records import make_record
from sdc.tasks.training.runs import Hardware
from sdc.tasks.training.store import RunStore
from support import CPU, make_experiment, make_shards, train_here


class Killed(Exception):
    pass


def keys(**settings):
    return {run.key for run in plan_runs(make_experiment(**settings), "shards")}


def test_a_run_is_the_same_alone_or_among_others(tmp_path):
    [alone] = train_here(tmp_path / "a", make_experiment(seeds=[1]))
    other, among = train_here(tmp_path / "b", make_experiment(seeds=[0, 1]))
    assert alone == among
    assert other.weights_sha256 != alone.weights_sha256


@pytest.mark.parametrize("killed_after", [2, 4, 12])  # an epoch has 4 steps, and the run 12
def test_a_resumed_run_equals_an_unbroken_one(tmp_path, killed_after):
    experiment = make_experiment(
        "digits", focus_channels=[4], shift=1, shared_backgrounds=20, schedule="cosine"
    )
    steps = []

    def count_and_kill(share_done):
        steps.append(share_done)
        if len(steps) == killed_after:
            raise Killed

    with pytest.raises(Killed):
        train_here(tmp_path / "a", experiment, checkpoint_seconds=0, on_step=count_and_kill)
    resumed = train_here(tmp_path / "a", experiment, on_step=count_and_kill)
    assert resumed == train_here(tmp_path / "b", experiment)
    assert steps == pytest.approx([step / 12 for step in range(1, 13)])
    assert not list((tmp_path / "a/store/checkpoints").iterdir())


def test_training_stops_at_the_target_loss(tmp_path):
    [record] = train_here(tmp_path, make_experiment("digits", epochs=50, lr=0.01, stop_loss=0.1))
    losses = [point["train_loss"] for point in record.curve]
    assert record.epochs == len(losses) < 50
    assert losses[-1] <= 0.1 < min(losses[:-1])


def test_a_diverged_run_is_recorded_and_loses_the_search(tmp_path):
    variants = ["SM-0", "SpMax-2", "SSM-2", "HA-0"]
    records = train_here(tmp_path, make_experiment(variants=variants, lr=[1e30, 0.01]))
    assert [record.status for record in records] == ["diverged", "ok"] * 4
    assert "not finite in epoch 1" in records[0].reason
    assert choose_on_validation(records) == records[1::2]


def test_the_search_goes_by_accuracy_then_loss_and_never_by_ft():
    runs = plan_runs(make_experiment(lr=[0.1, 0.2, 0.3]), "shards")
    points = [(0.8, 0.1, 1.0), (0.9, 0.5, 0.9), (0.9, 0.4, 0.1)]
    names = ("validation_accuracy", "validation_loss", "validation_ft")
    records = [
        make_record(run, "ok", curve=[dict(zip(names, point, strict=True))])
        for run, point in zip(runs, points, strict=True)
    ]
    assert [record.hyper for record in choose_on_validation(records)] == [{"lr": 0.3}]


def test_a_key_depends_on_its_own_run_alone():
    assert keys() < keys(seeds=[0, 1], variants=["SM-0", "ER-0"], lr=[0.01, 0.001])
    assert keys() == keys(entropy_weight=[0.1, 0.2])
    assert len(keys(variants=["ER-0"], entropy_weight=[0.1, 0.2])) == 2
    assert not keys() & (keys(epochs=4) | keys(focus_bias=False))
    [run] = plan_runs(make_experiment(), "shards")
    assert dataclasses.replace(run, shards_digest="other").key != run.key


@pytest.mark.parametrize("name", ["weights.safetensors", "run.json"])
def test_a_damaged_run_in_the_store_counts_as_missing(tmp_path, name):
    [record] = train_here(tmp_path, make_experiment())
    (tmp_path / "store/runs" / record.key / name).write_bytes(b"damaged")
    assert RunStore(LocalFolder(tmp_path / "store")).read_run(record.key) is None


def test_a_key_leaves_out_the_test_split_and_settings_that_change_nothing(tmp_path):
    def digest(**data):
        return make_shards(tmp_path, make_experiment("digits", data)).digest

    assert digest() == digest(test=77, test_seen=5) != digest(validation=77)
    assert keys() == keys(schedule="constant", bfloat16=False)


GPU, OLD_GPU = Hardware("cuda", "bfloat16"), Hardware("cuda", "float32")


@pytest.mark.parametrize(
    ("source", "settings", "machine", "expected"),
    [
        ("digits", {}, GPU, GPU),
        ("digits", {}, OLD_GPU, OLD_GPU),
        ("digits", {"bfloat16": False}, GPU, OLD_GPU),
        ("digits", {"bfloat16": True}, Hardware(), Hardware("cpu", "bfloat16")),
        ("gaussians", {}, GPU, OLD_GPU),  # a stack is in float32
        ("digits", {}, Hardware(workers=2), Hardware()),
        ("digits", {"focus_channels": [4]}, Hardware(workers=2), Hardware(workers=2)),
    ],
)
def test_unlike_machines_have_other_keys(tmp_path, source, settings, machine, expected):
    experiment = make_experiment(source, **settings)
    [plain] = plan_runs(experiment, "shards")
    [run] = place_runs([plain], make_shards(tmp_path, experiment), machine)
    assert (run.hardware, run.key == plain.key) == (expected, expected == Hardware())
    assert make_record(run, "ok").environment["precision"] == expected.precision


def test_sgd_takes_the_steps_of_pytorchs(tmp_path):
    shards = make_shards(tmp_path, experiment := make_experiment(optimiser="sgd", lr=0.1))
    [run] = plan_runs(experiment, shards.digest)
    learner = Learner(run, run.open_task(shards, CPU), CPU)
    twin = learner.weights.clone().requires_grad_()
    optimiser = torch.optim.SGD([twin], lr=0.1, momentum=0.9)
    for gradient in torch.randn(4, len(twin)):
        twin.grad = gradient.clone()
        optimiser.step()
        learner.update(gradient, 0.5)
    torch.testing.assert_close(learner.weights, twin.detach())


def test_denormals_are_flushed_in_training_and_only_there(tmp_path):
    products = []
    train_here(tmp_path, make_experiment(), on_step=lambda _: products.append(_tiny_product()))
    assert {*products} == {0}
    assert _tiny_product() > 0


def _tiny_product():
    return (torch.tensor(1e-20) * torch.tensor(1e-20)).item()
