"""What a task makes of a data set: queries, each with its segments, its evidence and its target."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..datasets.maps.examples import Examples
from .batch import Batch
from .methods import Need
from .model import Model
from .regions import Regions

Batches = Callable[[Sequence[int]], Iterator[Batch]]

NO_ANSWER = "that needs a head of classes"


class WholePictures(NamedTuple):
    """The same pictures, shown whole, where the audit shows another view of them."""

    batches: Batches
    accuracy: float | None = None


@dataclass(frozen=True, kw_only=True)
class QuerySet:
    """The rest of the audit knows a task by this alone, and calls each query an example.

    The queries of one picture, text or recording share a group, so that intervals stay right.
    """

    model: Model
    heads: list[tuple[int, int]]  # the layer and the head of each
    lacking: Mapping[Need, str]  # what some methods need and this model has not, with the cause
    examples: Examples  # as the judge and the page see them
    batches: Batches
    grid: Callable[[int], tuple[int, int]]  # of an example's segments; a text is one row
    lengths: np.ndarray  # [examples]; those of a like length go together
    answered: np.ndarray  # [examples], whether the data gives an answer that the model knows
    decode: Callable[[int, list[int]], str]  # an example, and a class in each slot -> the answer
    about: Mapping[str, Any]  # for the summary: `data`, `view`, `measure` and any more
    classifies: bool = False  # whether each answer is one of a fixed list of classes
    is_lone: bool = False  # whether the model gives one score, which is neither right nor wrong
    sources: np.ndarray | None = None  # [examples], each one's input, where some share theirs
    replies: pd.DataFrame | None = None  # its own `prediction` and `right`, with any other scores
    regions: Regions | None = None  # of a classifier, whose suspects can be named
    whole: WholePictures | None = None
    remedies: Mapping[str, str] = field(default_factory=dict)  # if a rival can hardly be beaten
    no_shortcut: str | None = None  # why that verdict cannot be had
    notices: Sequence[str] = ()  # what a reader must know before the verdicts
    conclude: Callable[[pd.DataFrame], dict[str, Any]] | None = None  # heads -> more of the summary

    @property
    def gives_answers(self) -> bool:
        return Need.ANSWER not in self.lacking
