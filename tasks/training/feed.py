"""Which rows go into which batch. A global batch depends only on seed, epoch and step."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from ..core.settings import TrainSettings
from ..datasets.shards import CACHED_SHARDS, Columns, Shards, count_rows
from .worker_group import WorkerGroup

RESIDENT_BYTES = 2**32  # a larger training table streams, unless `train.stream` says otherwise
LANES = CACHED_SHARDS - 2  # shards that a streamed batch mixes

_ORDER, _AUGMENTATION, _WITHIN_SHARD = range(3)  # separate random streams


class Step(NamedTuple):
    rows: Columns | None  # this worker's slice, run after run; None if the batch is too small
    size: int  # of one run's global batch
    random: Callable[[], Generator]  # for augmentation, the same on every worker


class Feed:
    def __init__(self, shards: Shards, settings: TrainSettings, group: WorkerGroup) -> None:
        self.shards, self.group = shards, group
        self.size, self.batch_size = shards.size("train"), settings.batch_size
        self.steps = math.ceil(self.size / self.batch_size)  # in an epoch
        too_large = sum(shard["bytes"] for shard in shards.tables["train"]) > RESIDENT_BYTES
        self.streams = too_large if settings.stream is None else settings.stream

    def batches(self, seeds: Sequence[int], epoch: int, first_step: int = 0) -> Iterator[Step]:
        kind, group = _Streamed if self.streams else _Resident, self.group
        orders = [kind(self.shards, seed, epoch) for seed in seeds]
        for step in range(first_step, self.steps):
            start = step * self.batch_size
            size = min(self.batch_size, self.size - start)
            own = slice(size * group.rank // group.size, size * (group.rank + 1) // group.size)
            rows = None
            if own.stop > own.start:
                rows = _join([x.take(x.positions(start, start + size)[own]) for x in orders])
            random = partial(np.random.default_rng, [_AUGMENTATION, *seeds, epoch, step])
            yield Step(rows, size, random)


class _Resident:
    """An epoch as one shuffle of the whole table, which is mapped into memory."""

    def __init__(self, shards: Shards, seed: int, epoch: int) -> None:
        self.columns = shards.columns("train")
        self.order = np.random.default_rng([_ORDER, seed, epoch]).permutation(shards.size("train"))

    def positions(self, start: int, stop: int) -> np.ndarray:
        return self.order[start:stop]

    def take(self, positions: np.ndarray) -> Columns:
        return {name: column.take(positions, axis=0) for name, column in self.columns.items()}


class _Streamed:
    """An epoch as shuffled shards, each shuffled within, laid end to end and cut into lanes.

    A batch takes the next few rows of every lane. A worker's slice lies in its own lanes, so it
    fetches only their shards, yet the batch is the same for any number of workers.
    """

    def __init__(self, shards: Shards, seed: int, epoch: int) -> None:
        self.shards = shards
        rows = np.array([shard["rows"] for shard in shards.tables["train"]])
        self.order = np.random.default_rng([_ORDER, seed, epoch]).permutation(len(rows))
        self.shard_starts = np.cumsum(rows[self.order]) - rows[self.order]
        lane_sizes = (rows.sum() - np.arange(LANES) + LANES - 1) // LANES
        self.lane_starts = np.cumsum(lane_sizes) - lane_sizes

        @lru_cache(CACHED_SHARDS)
        def shuffle(shard: int) -> np.ndarray:
            return np.random.default_rng([_WITHIN_SHARD, seed, epoch, shard]).permutation(
                rows[shard]
            )

        self.shuffle = shuffle

    def positions(self, start: int, stop: int) -> np.ndarray:
        offset, lane = np.divmod(np.arange(start, stop), LANES)
        return np.sort(self.lane_starts[lane] + offset)

    def take(self, positions: np.ndarray) -> Columns:
        slots = np.searchsorted(self.shard_starts, positions, side="right") - 1
        parts = []
        for slot in np.unique(slots):
            shard = int(self.order[slot])
            rows = self.shuffle(shard)[positions[slots == slot] - self.shard_starts[slot]]
            parts.append({k: x[rows] for k, x in self.shards.read_shard("train", shard).items()})
        return _join(parts)


def _join(parts: list[Columns]) -> Columns:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def in_order(
    shards: Shards, split: str, batch_size: int, limit: int | None = None
) -> Iterator[Columns]:
    """Every row of a split once, or the first `limit`, shard by shard."""
    left = shards.size(split) if limit is None else limit
    for index in range(len(shards.tables[split])):
        if left <= 0:
            return
        columns = {name: x[:left] for name, x in shards.read_shard(split, index).items()}
        for start in range(0, count_rows(columns), batch_size):
            yield {name: column[start : start + batch_size] for name, column in columns.items()}
        left -= count_rows(columns)
