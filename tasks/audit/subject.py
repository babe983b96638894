"""A model and what it is shown, in the terms that pictures and texts share."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ..datasets.maps.examples import Examples
from .batch import Batch
from .model import Model

Batches = Callable[[Sequence[int]], Iterator[Batch]]


class Whole(NamedTuple):
    """The same pictures, shown whole."""

    batches: Batches
    accuracy: float | None = None


@dataclass(frozen=True, kw_only=True)
class Subject:
    model: Model
    heads: list[tuple[int, int]]  # the layer and the head of each
    maps: list[str]
    examples: Examples  # as the judge and the page see them
    batches: Batches
    grid: Callable[[int], tuple[int, int]]  # of an example's segments; a text is one row
    lengths: np.ndarray  # [examples]; those of a like length go together
    answered: np.ndarray  # [examples], whether the data gives an answer that the model knows
    spell: Callable[[int, list[int]], str]  # an example, and a class in each slot
    about: Mapping[str, Any]  # for the summary
    whole: Whole | None = None  # if the view is another
    remedies: Mapping[str, str] = field(default_factory=dict)  # if a rival can hardly be beaten
