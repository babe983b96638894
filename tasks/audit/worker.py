"""A worker holds a model, and does any piece of work that it is sent."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, Protocol

import torch

from ..core.device import in_full_precision
from .checks import blaming
from .model import Model
from .placement import release


class Piece(Protocol):
    """A piece of work holds all its inputs. The store finds its result by a hash of its pickle."""

    def run(self, worker: "Worker") -> Any:
        """Give records, or anything else that `dump_records` takes."""


Runner = Callable[[Iterable[Piece]], Iterator[Any]]  # gives their results, in their order


class Worker:
    """A large model that can be loaded again makes way for its untrained self."""

    def __init__(self, model: Model) -> None:
        self._model, self.device = model, model.device
        self._untrained: dict[int, Model] = {}

    @property
    def model(self) -> Model:
        if self._model.is_released:
            self._drop_untrained()
            self._model.load_again()
        return self._model

    def untrained(self, seed: int) -> Model:
        """Give the model with random weights. Only one such is held at a time."""
        if seed not in self._untrained:
            self._drop_untrained()
            if self._model.makes_way:
                release(self._model.module)
            self._untrained[seed] = self._model.untrained(seed)
        return self._untrained[seed]

    def do(self, piece: Piece) -> Any:
        failing = blaming(self._model.name, "failed on some of the examples")
        with torch.inference_mode(False), in_full_precision(), failing:
            return piece.run(self)

    def _drop_untrained(self) -> None:
        while self._untrained:  # a cycle of references would keep its weights for a while
            release(self._untrained.popitem()[1].module)
