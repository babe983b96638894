"""Which rows go into which batch. A training batch depends only on seed, epoch and step."""

import math
from collections.abc import Iterator

import numpy as np
from numpy.random import Generator

from ..shard.reader import Columns, Shards, count_rows

_ORDER, _AUGMENTATION = 0, 1  # separate random streams


class Feed:
    def __init__(self, shards: Shards, batch_size: int, seed: int) -> None:
        self.columns = shards.columns("train")
        self.size = shards.size("train")
        self.batch_size = batch_size
        self.seed = seed
        self.steps = math.ceil(self.size / batch_size)  # in an epoch

    def batches(self, epoch: int, first_step: int = 0) -> Iterator[tuple[Columns, Generator]]:
        """Each step's rows, and the randomness for augmenting them."""
        order = np.random.default_rng([_ORDER, self.seed, epoch]).permutation(self.size)
        for step in range(first_step, self.steps):
            rows = order[step * self.batch_size : (step + 1) * self.batch_size]
            random = np.random.default_rng([_AUGMENTATION, self.seed, epoch, step])
            yield {name: column[rows] for name, column in self.columns.items()}, random


def in_order(shards: Shards, split: str, batch_size: int) -> Iterator[Columns]:
    """Every row of a split once, holding one shard at a time."""
    for index in range(len(shards.tables[split])):
        columns = shards.read_shard(split, index)
        for start in range(0, count_rows(columns), batch_size):
            yield {name: column[start : start + batch_size] for name, column in columns.items()}
