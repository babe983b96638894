"""A worker holds a model, and does any piece of work that it is sent."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, Protocol

import torch

from ..core.device import in_full_precision
from .checks import blaming
from .model import Model


class Piece(Protocol):
    """A piece of work holds all its inputs. The store finds its result by a hash of its pickle."""

    def run(self, worker: "Worker") -> Any:
        """Give records, or anything else that `dump_records` takes."""


Runner = Callable[[Iterable[Piece]], Iterator[Any]]  # gives their results, in their order


class Worker:
    def __init__(self, model: Model) -> None:
        self.model = model
        self._untrained: dict[int, Model] = {}

    def untrained(self, seed: int) -> Model:
        """Give the model with random weights. Only one such is held at a time."""
        if seed not in self._untrained:
            self._untrained.clear()
            self._untrained[seed] = self.model.untrained(seed)
        return self._untrained[seed]

    def do(self, piece: Piece) -> Any:
        failing = blaming(self.model.name, "failed on some of the examples")
        with torch.inference_mode(False), in_full_precision(), failing:
            return piece.run(self)
