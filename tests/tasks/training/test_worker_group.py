import pytest

from group_member import train_as_group
from sdc.tasks.core.compute import ComputeSettings
from sdc.tasks.params.schema import parse_params
from sdc.tasks.stages.capacity import Request, choices
from support import make_shards


def block(source, **train):
    # One shard; 2 divides neither split; and an epoch's last batch has a single row.
    data = {"path": f"data/{source}", "train": 201, "validation": 2501, "test": 10}
    train = {"epochs": 2, "batch_size": 25, "lr": 0.003, **train}
    return {"study": "mosaic", "data": data, "train": train, "score": {}}


BLOCKS = {
    "points": block("gaussians", variants="ER-2"),
    "streamed": block("gaussians", variants="HA-0", stream=True),
    "images": block("digits", variants="SpMax-1", shared_backgrounds=20, refills=3, shift=1),
    "normalised": block("digits", variants="SM-1", focus_channels=[4]),
}
GUIDE = {
    "study": "guide",
    "data": {"path": "data/masked-shapes", "model": "test_vit", "weights": "random"}
    | {"image_size": 32, "masks": 8, "train": 17, "validation": 8, "test": 2},
    "train": {"variants": "Swap", "epochs": 2, "batch_size": 8},
    "score": {},
}


@pytest.fixture(scope="module")
def groups(tmp_path_factory):
    root = tmp_path_factory.mktemp("groups")
    blocks = BLOCKS | {"guide": GUIDE}
    for experiment in parse_params({"sources": {}, "experiments": blocks}).experiments.values():
        make_shards(root, experiment)
    return train_as_group(root, blocks, 1), train_as_group(root, blocks, 2)


@pytest.mark.parametrize("name", ["points", "streamed", "images", "guide"])
def test_two_workers_match_one(groups, name):
    one, two = (group[name] for group in groups)
    assert len(one["losses"]) == (6 if name == "guide" else 18)
    assert two["losses"] == pytest.approx(one["losses"], abs=1e-4)
    assert two["curve"][-1] == pytest.approx(one["curve"][-1], abs=1e-3)


@pytest.mark.parametrize("name", BLOCKS)
def test_evaluation_counts_each_example_once(groups, name):
    record = groups[1][name]
    assert [point["validation_queries"] for point in record["curve"]] == [2501, 2501]
    assert (record["status"], record["environment"]["workers"]) == ("ok", "2")


def test_what_settings_ask_for():
    assert choices(ComputeSettings()) == [Request(1, 0.25), Request(1, 0)]
    assert choices(ComputeSettings(gpu=True, workers=4)) == [Request(4, 1)]
    assert choices(ComputeSettings(gpu=False)) == [Request(1, 0)]
    [sixths] = choices(ComputeSettings(gpu=True, runs_per_gpu=6))
    assert sixths.slots([{"CPU": 16, "GPU": 2}]) == 12


def test_a_worker_cannot_span_nodes():
    nodes = [{"CPU": 8}, {"GPU": 4}, {"CPU": 1, "GPU": 2}]
    assert Request(9, 0).shortfall(nodes) is None
    assert Request(2, 1).shortfall(nodes) == (
        "a run needs 2 workers with 1 CPU and 1 GPU each, but Ray has room for 1, "
        "on 9 CPUs and 6 GPUs"
    )
