import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sdc.tasks.core.settings import DataInfo, TrainSettings
from sdc.tasks.datasets.shard_writer import ShardWriter
from sdc.tasks.datasets.shards import Shards
from sdc.tasks.training import feed
from sdc.tasks.training.feed import Feed
from sdc.tasks.training.worker_group import WorkerGroup


def numbered_rows(folder, count, per_shard):
    writer = ShardWriter(folder, shard_bytes=8 * per_shard)
    writer.write_split("train", [{"id": np.arange(count)}])
    writer.write_manifest(DataInfo(classes=[]))
    return Shards(folder, folder / "scratch")


def batches(shards, size, stream, rank=0, workers=1, epoch=0, first_step=0):
    settings = TrainSettings(variants=("any",), batch_size=size, stream=stream)
    steps = Feed(shards, settings, WorkerGroup(rank, workers)).batches([0], epoch, first_step)
    return [[] if step.rows is None else step.rows["id"].tolist() for step in steps]


@pytest.mark.parametrize("stream", [False, True])
@given(
    count=st.integers(1, 150),
    per_shard=st.integers(10, 200),
    size=st.integers(1, 40),
    workers=st.integers(2, 4),
)
def test_an_epoch_has_each_row_once_whatever_the_team(
    tmp_path_factory, stream, count, per_shard, size, workers
):
    shards = numbered_rows(tmp_path_factory.mktemp("feed"), count, per_shard)
    alone = batches(shards, size, stream)
    assert sorted(row for batch in alone for row in batch) == list(range(count))
    assert {len(batch) for batch in alone[:-1]} <= {size}
    slices = [batches(shards, size, stream, rank, workers) for rank in range(workers)]
    assert [np.concatenate(parts).tolist() for parts in zip(*slices, strict=True)] == alone
    assert batches(shards, size, stream, first_step=1) == alone[1:]


@pytest.mark.parametrize("stream", [False, True])
def test_each_epoch_is_shuffled_anew(tmp_path, stream):
    shards = numbered_rows(tmp_path, 400, 50)
    first, second = (batches(shards, 40, stream, epoch=epoch)[0] for epoch in (0, 1))
    assert len(set(first) & set(second)) < 15
    assert len({row // 50 for row in first}) >= 6  # shards in one batch


def test_a_streaming_worker_fetches_only_its_share_and_unpacks_nothing(tmp_path):
    shards = numbered_rows(tmp_path, 3200, 100)
    batches(shards, 32, stream=True, rank=1, workers=2)
    assert shards.read_shard.cache_info().misses == 16
    assert not (tmp_path / "scratch").exists()


def test_a_large_table_streams_by_itself(tmp_path, monkeypatch):
    shards = numbered_rows(tmp_path, 400, 50)
    assert batches(shards, 40, None) == batches(shards, 40, False)
    monkeypatch.setattr(feed, "RESIDENT_BYTES", 1000)
    assert batches(shards, 40, None) == batches(shards, 40, True) != batches(shards, 40, False)
