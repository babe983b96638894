import copy
import dataclasses
from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.utils import parameters_to_vector

from sdc.tasks.core.storage import LocalFolder
from sdc.tasks.stages.capacity import Request, cut_stacks
from sdc.tasks.studies.mosaic.training.methods import METHODS
from sdc.tasks.training import learner, stacks, torch_internals
from sdc.tasks.training.collate import Pool
from sdc.tasks.training.loop import Trainer, TrainingContext, group_alike, open_learner
from sdc.tasks.training.plan import place_runs, plan_runs
from sdc.tasks.training.runs import Hardware
from sdc.tasks.training.store import RunStore
from support import make_experiment, make_shards, train_here

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
DEVICES = ["cpu", pytest.param("cuda", marks=needs_cuda)]
IMAGES = {"focus_channels": [4], "variants": ["SpMax-1"], "shift": 1, "shared_backgrounds": 20}


def open_trainer(root, experiment, device):
    shards, store = make_shards(root, experiment), RunStore(LocalFolder(root / "store"))
    context = TrainingContext(shards=shards, store=store, device=torch.device(device))
    runs = place_runs(plan_runs(experiment, shards.digest), shards, Hardware())
    return Trainer([open_learner(run, context) for run in runs], context)


def train_plainly(own, feed):
    """One epoch alone, with `backward` and PyTorch's own Adam. Gives the loss and the weights."""
    model, losses = copy.deepcopy(own.model), []
    optimiser = torch.optim.Adam(model.parameters(), lr=own.run.hyper["lr"])
    # The second phase starts after a third, or a half, of the steps.
    share = {"Warm": 1 / 3, "Hybrid": 1 / 2}.get(own.run.variant[:-2], 1)
    for count, step in enumerate(feed.batches([own.run.seed], epoch=0)):
        phase = int(count >= share * feed.steps * own.run.settings.epochs)
        batch = own.task.collate("train", step.rows, step.random())
        losses.append(own.task.loss(model, batch, phase))
        optimiser.zero_grad()
        losses[-1].mean().backward()
        optimiser.step()
    return torch.cat(losses).mean().item(), parameters_to_vector(model.parameters()).detach()


def assert_equals_plain_training(trainer):
    losses, weights = zip(*(train_plainly(x, trainer.feed) for x in trainer.learners), strict=True)
    assert trainer.train_epoch() == pytest.approx(losses, abs=1e-4)
    for own, expected in zip(trainer.learners, weights, strict=True):
        found = parameters_to_vector(own.model.parameters())
        # Adam turns a gradient that is all rounding into a whole step, so a few weights stray.
        assert ((found - expected).abs() < 1e-5).float().mean() > 0.98


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("variant", ["SM-0", "HA-0", *(f"{method}-2" for method in METHODS)])
@pytest.mark.parametrize("recorded", [False, True])
def test_a_stacked_run_equals_plain_training(
    tmp_path, monkeypatch, caplog, variant, device, recorded
):
    monkeypatch.setattr(stacks, "RECORD_STEPS", 0 if recorded else 99)
    experiment = make_experiment(
        variants=[variant], seeds=[0, 1], lr=[0.001, 0.003], batch_size=60, epochs=1
    )
    assert_equals_plain_training(open_trainer(tmp_path, experiment, device))
    assert "training without" not in caplog.text


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("variant", ["SM-0", "ER-0", "SpMax-2", "SSM-2", "HA-2"])
def test_so_does_a_compiled_one(tmp_path, variant, device, caplog):
    experiment = make_experiment(variants=[variant], seeds=[0, 1], compile=True)
    assert_equals_plain_training(open_trainer(tmp_path, experiment, device))
    assert "without compiling" not in caplog.text


@pytest.mark.parametrize("widths", [[], [1], [4, 4]])
@pytest.mark.parametrize("source", ["line", "gaussians"])
def test_so_do_recorded_networks_with_square_or_single_layers(tmp_path, source, widths):
    shapes = {"focus_widths": widths, "classifier_widths": widths, "batch_size": 4}
    shapes["focus_bias"] = False  # softmax gives the last one no gradient
    experiment = make_experiment(source, {"segments": 4}, seeds=[0, 1, 2, 3], epochs=4, **shapes)
    trainer = open_trainer(tmp_path, experiment, "cpu")
    assert trainer.gradients.recorded
    assert_equals_plain_training(trainer)


def test_so_does_a_run_on_images(tmp_path):
    assert_equals_plain_training(open_trainer(tmp_path, make_experiment("digits", **IMAGES), "cpu"))


def test_without_a_compiler_training_goes_on(tmp_path, caplog):
    experiment = make_experiment(compile=True, focus_widths=[3])
    with torch._inductor.config.patch({"cpp.cxx": (None, "absent"), "force_disable_caches": True}):
        assert_equals_plain_training(open_trainer(tmp_path, experiment, "cpu"))
    assert "without compiling" in caplog.text


@pytest.mark.parametrize("lack", ["TritonMissing", "GPUTooOldForTriton"])
def test_and_so_it_does_without_triton(tmp_path, monkeypatch, caplog, lack):
    """Unlike the compiler's other errors, these are no `BackendCompilerFailed`."""
    card = [SimpleNamespace(name="P100", major=6, minor=0)] * (lack == "GPUTooOldForTriton")
    error = getattr(pytest.importorskip("torch._inductor.exc"), lack)(*card, None)
    monkeypatch.setattr("torch._inductor.compile", Mock(side_effect=error))
    assert_equals_plain_training(open_trainer(tmp_path, make_experiment(compile=True), "cpu"))
    assert f"without compiling: {lack}" in caplog.text
    assert "without recording" not in caplog.text


def test_and_without_any_private_name(tmp_path, monkeypatch, caplog):
    def demanding(*tensors, grad_scale, **options):
        return fused(*tensors, grad_scale=grad_scale, **options)

    fused = torch._fused_adam_
    assert torch_internals.quickest_adam().__name__ == "bare"
    monkeypatch.setattr(torch, "_fused_adam_", demanding)
    monkeypatch.setattr(stacks, "quickest_adam", torch_internals.quickest_adam.__wrapped__)
    monkeypatch.delattr("torch.fx.experimental.proxy_tensor.make_fx")
    assert_equals_plain_training(open_trainer(tmp_path, make_experiment(compile=True), "cpu"))
    assert all(f"without {x}" in caplog.text for x in ("compiling", "recording"))


@pytest.mark.parametrize("compiled", [False, True])
def test_large_products_are_exact_and_the_same_in_any_company(
    tmp_path, monkeypatch, caplog, compiled
):
    monkeypatch.setattr(stacks, "RECORD_STEPS", 0)
    wide = {"focus_widths": [64, 64], "batch_size": 100, "epochs": 1, "compile": compiled}
    together, alone = (
        open_trainer(tmp_path / str(len(x)), make_experiment(seeds=x, **wide), "cpu")
        for x in ([0, 1, 2], [1])
    )
    assert_equals_plain_training(together)
    alone.train_epoch()
    assert compiled or any("run_by_run" in x.__self__.code for x in alone.gradients.graphs.values())
    assert torch.equal(together.learners[1].weights, alone.learners[0].weights)
    assert "training without" not in caplog.text


@pytest.mark.parametrize(("compiled", "least"), [(False, 0), (False, 999), (True, 0)])
def test_company_changes_no_bit_though_others_stop_or_diverge(
    tmp_path, monkeypatch, compiled, least
):
    monkeypatch.setattr(stacks, "RECORD_STEPS", least)
    settings = {"epochs": 12, "stop_loss": 1.0, "compile": compiled}
    rates = [1e30, 0.03, 1e-5]
    together = train_here(tmp_path / "all", make_experiment(lr=rates, seeds=[0, 1], **settings))
    diverged, stopped, slow = together[3:]
    assert (diverged.status, diverged.epochs, slow.epochs) == ("diverged", 1, 12)
    assert 1 < stopped.epochs < 12
    for record in (stopped, slow):
        alone = make_experiment(lr=record.hyper["lr"], seeds=[1], **settings)
        assert train_here(tmp_path / record.key, alone) == [record]


def test_a_stack_resumes_even_if_some_checkpoints_are_lost(tmp_path):
    experiment = make_experiment(seeds=[0, 1, 2], schedule="cosine")

    def kill_half_way(share_done):
        if share_done >= 0.5:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train_here(tmp_path / "a", experiment, checkpoint_seconds=0, on_step=kill_half_way)
    next((tmp_path / "a/store/checkpoints").iterdir()).unlink()
    steps = []
    resumed = train_here(tmp_path / "a", experiment, on_step=steps.append)
    assert resumed == train_here(tmp_path / "b", experiment)
    assert len(steps) == 6 + 12


@pytest.mark.parametrize("device", DEVICES)
def test_bfloat16_stays_near_float32(tmp_path, device):
    experiments = (make_experiment("digits", bfloat16=x, **IMAGES) for x in (False, True))
    full, half = (open_trainer(tmp_path, x, device).train_epoch() for x in experiments)
    assert half != full
    assert half == pytest.approx(full, abs=0.05)


@pytest.mark.parametrize("source", ["gaussians", "digits"])
def test_aligned_parameters_train_alike(tmp_path, monkeypatch, source):
    monkeypatch.setitem(learner.ALIGNMENT, "cpu", learner.ALIGNMENT["cuda"])
    settings = IMAGES if source == "digits" else {"focus_widths": [3], "epochs": 50}
    trainer = open_trainer(tmp_path, make_experiment(source, **settings), "cpu")
    [own] = trainer.learners
    assert {x.data_ptr() % 16 for x in own.model.parameters()} == {0}
    assert len(own.weights) > len(parameters_to_vector(own.model.parameters()))
    assert_equals_plain_training(trainer)


@pytest.mark.parametrize("device", DEVICES)
def test_a_pool_gives_the_rows_asked_for(device):
    pool = Pool(np.arange(8, dtype=np.uint8).reshape(4, 2), torch.device(device))
    assert pool.take(np.array([3, 0])).tolist() == [[6, 7], [0, 1]]
    assert (pool.resident is not None) == (device == "cuda")


def test_only_seed_and_rate_differ_within_a_group(tmp_path):
    search = {"seeds": [0, 1], "lr": [0.1, 0.2], "entropy_weight": [0.1, 0.2]}
    for source, sizes in (("gaussians", [4] * 3), ("digits", [1] * 12)):
        experiment = make_experiment(source, variants=["SM-0", "ER-0"], **search)
        shards = make_shards(tmp_path / source, experiment)
        assert list(map(len, group_alike(plan_runs(experiment, "any"), shards))) == sizes


@given(st.lists(st.integers(1, 40), min_size=1, max_size=6), st.integers(0, 50), st.booleans())
def test_stacks_hold_each_run_once_and_never_mix_groups(sizes, slots, gpu):
    groups = [[(group, run) for run in range(size)] for group, size in enumerate(sizes)]
    request = Request(1, 0.25 * gpu)
    stacks = cut_stacks(groups, request, slots)
    assert sorted(run for stack in stacks for run in stack) == [x for y in groups for x in y]
    assert all(len({group for group, _ in stack}) == 1 for stack in stacks)
    assert max(map(len, stacks)) <= (32 if gpu else 5)
    assert len(stacks) >= min(slots, sum(sizes)) / 2
    assert len(cut_stacks(groups, dataclasses.replace(request, workers=2), slots)) == sum(sizes)
