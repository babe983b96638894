"""What passes between the scorer and a study."""

from collections.abc import Callable
from typing import Any, Generic, NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from ...models.shared.contract import Output
from ..datasets.drawing import Drawing
from ..datasets.shards import Info, Shards
from ..training.task import Task
from .rivals import RunRivals

Tables = dict[str, pd.DataFrame]  # ours are named by `Detail`
Draw = Callable[[Shards[Any], int], Drawing]  # a test example, by its number


class TrainedModel(NamedTuple, Generic[Info]):
    model: Any
    task: Task
    shards: Shards[Info]
    settings: Any  # the experiment's `score`
    pictured: bool  # whether the report's figures show it: each variant's first seed
    rivals: RunRivals

    @property
    def kept(self) -> int:
        """The number of test examples whose attention is stored."""
        examples = self.settings.examples
        return self.shards.size("test") if examples is None else examples


class RunScores(NamedTuple):
    metrics: dict[str, dict[str, float]]  # split -> name -> value, with `n` and `excluded`
    attention: pd.DataFrame  # its rows of attention.parquet
    # Under `Detail.QUERIES`, the `split`, example `id` and scores of every query give the intervals
    # their sampling error, and the judge its evidence.
    details: Tables


class Edit(NamedTuple):
    """Attention to put in place of the model's own, at one query."""

    query: int
    attention: np.ndarray  # [segments], which sums to 1, or to 0 if the model allows
    keeps_sum: bool = False  # then a gated model gives each map the sum of its own

    def as_override(self, queries: int) -> Tensor:
        override = torch.full((1, queries, len(self.attention)), torch.nan)
        override[0, self.query] = torch.from_numpy(self.attention)
        return override


class Answer(NamedTuple):
    """For one example. Labels are places in `DataInfo.classes`."""

    said: list[int]  # a label, or the words of a caption
    expected: list[list[int]]  # the right answers
    correct: bool | None  # if that is known
    output: Output  # whose prediction is logits, [1, queries, classes], or None
    evidence: Tensor  # [1, queries, segments]
    decoding: str = ""  # of a caption: how it was chosen, and whether it is the one scored
    absent: tuple[int, ...] = ()  # those of its words that name something the input lacks
