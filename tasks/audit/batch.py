"""A few queries, ready for the model. A batch holds only tensors, so it can go to any worker."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor

from .features import Features
from .layers import Layer
from .model import Model
from .stand_ins import map_tensors
from .target import Target

Run = Callable[[], Tensor]  # gives logits, [examples, slots, classes]
Pools = Mapping[tuple[int, ...], Callable[[Tensor], Tensor]]


def at_places(logits: Tensor, places: Tensor) -> Tensor:
    """[examples, tokens, classes] and [examples, slots] -> [examples, slots, classes]."""
    return logits[
        torch.arange(len(places), device=logits.device)[:, None], places.to(logits.device)
    ]


@dataclass(frozen=True, kw_only=True)
class Batch(ABC):
    """Each task has its own kind. Every field that is a tensor, or a dict of them, has a row for
    each example.
    """

    examples: list[int]
    evidence: Tensor  # [examples, segments]
    sizes: list[int]  # each one's segments, after which comes padding
    layers: tuple[Layer, ...]
    target: Target | None  # none if the model gives no answer

    @abstractmethod
    def bind(self, model: Model) -> Run:
        """Give the forward pass, having done whatever work all its runs share."""

    @abstractmethod
    def without(self, removed: Tensor) -> Self:
        """Take those segments, [examples, segments], out of the input."""

    @abstractmethod
    def inputs(self, model: Model) -> Tensor:
        """Give what a gradient is taken by, such as the pixels or the tokens' embeddings."""

    @abstractmethod
    def baseline(self, model: Model) -> Tensor:
        """Give inputs in which every segment is blank."""

    @abstractmethod
    def run_on(self, model: Model, inputs: Tensor) -> Tensor:
        """Give the logits with other inputs in place of its own."""

    @abstractmethod
    def pools(self, inputs: Tensor) -> Pools:
        """Say how a map becomes [examples, segments], for each shape of one example's weights."""

    @property
    def features(self) -> Features | None:
        return None

    def shortened(self) -> Self:
        """Get the same answer from as few queries as can give it. Rollouts need them all."""
        return self

    def copies_at_once(self, model: Model) -> int:
        """Say how many copies of it are best run as one batch, each with another edit."""
        return 1

    def take(self, rows: Sequence[int]) -> Self:
        """Keep those rows, which may be repeated."""
        rows, taken = [*rows], {}
        for name, value in vars(self).items():
            if isinstance(value, Tensor):
                taken[name] = value[rows]
            elif isinstance(value, dict):
                taken[name] = {key: x[rows] for key, x in value.items()}
        sizes = [self.sizes[x] for x in rows]
        taken |= {
            "examples": [self.examples[x] for x in rows],
            "evidence": self.evidence[rows, : max(sizes)],
            "sizes": sizes,
            "layers": tuple(x.take(rows, max(sizes)) for x in self.layers),
            "target": self.target and self.target.take(rows),
        }
        return replace(self, **taken)

    def to(self, device: torch.device) -> Self:
        return map_tensors(self, lambda x: x.to(device))
