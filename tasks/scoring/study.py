"""How a study's models are scored."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from ..core.results import Detail
from ..core.settings import method_of
from ..core.study import Study
from ..datasets.shards import Columns, Shards
from ..training.feed import in_order
from ..training.task import Batch
from . import classifier
from .parts import Answer, Draw, Edit, RunScores, Tables, TrainedModel
from .rivals import Salience

MECHANISM_NAMES = {
    "SM": "softmax",
    "ER": "softmax with an entropy penalty",
    "SpMax": "sparsemax",
    "SSM": "spherical softmax",
    "Ent15": "1.5-entmax",
    "Uniform": "flat attention",
}


@dataclass(frozen=True, kw_only=True)
class Scoring:
    """The defaults suit a classifier: a model with one query, and logits over classes."""

    draw: Draw  # a test example, for the gallery and for `sdc inspect`
    salience: Salience | None = None  # without it, there is no verdict on `learned`
    # Some rows -> a key for each. Those that share one, as of an image or a scene, were not sampled
    # apart. With None, each example was.
    groups: Callable[[Columns], np.ndarray | None] = lambda rows: None
    measure: Callable[[TrainedModel[Any]], RunScores] | None = None  # one run, on every split
    metrics: tuple[str, ...] = ()  # those that `measure` adds to the shared ones
    # What summary.json should add, from the rows of runs.parquet and all the runs' details.
    # A `ceiling`, with the best possible `accuracy` and `ft`, gets a row in the report.
    conclude: Callable[[pd.DataFrame, Tables, Shards[Any]], dict[str, Any]] = lambda *_: {}
    # What the model makes of a batch of one example, for `sdc inspect`.
    answer: Callable[[Any, Any, Batch, Edit | None], Answer] = classifier.answer
    # Of variants or methods, to follow "SM is".
    descriptions: Mapping[str, str] = field(default_factory=dict)

    def score(self, trained: TrainedModel[Any]) -> RunScores:
        if self.measure:
            return self.measure(trained)
        return classifier.measure_classifier(trained, self.draw)[0]

    def number_groups(self, shards: Shards[Any], split: str) -> np.ndarray:
        size, keys = shards.size(split), []
        for rows in in_order(shards, split, size):
            if (found := self.groups(rows)) is None:
                return np.arange(size)
            keys.append(found.copy())  # a view would keep its shard in memory
        return pd.factorize(np.concatenate(keys))[0]

    def describe(self, variant: str) -> str:
        known, method = {**MECHANISM_NAMES, **self.descriptions}, method_of(variant)
        return known.get(variant) or known.get(method, method)


def scoring_of(study: Study) -> Scoring:
    return study.take("scoring", "SCORING")
