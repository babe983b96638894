"""What a method is given, and how the weights that it returns become a map of the segments."""

from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ...core.errors import InputError
from ..batch import Batch
from ..model import Model
from ..target import Target
from ..trace import Trace, trace_attention

VALUES_AT_ONCE = 2**20  # of the inputs, where a method runs many edited copies of them


class MapCall:
    """A method's view of the model and of a batch of queries.

    A method that needs no attention is called on one query at a time. So `score` stays right
    however a library stacks its copies of the inputs.
    """

    def __init__(self, model: Model, batch: Batch, best_head: int | None = None) -> None:
        self._model, self.batch = model, batch
        self.best_head = best_head  # its place among the heads of all layers
        self._traces: dict[tuple[bool, bool], Trace] = {}

    @property
    def model(self) -> nn.Module:
        return self._model.module

    @cached_property
    def inputs(self) -> Tensor:
        """These are the pixels, or the tokens' embeddings. A method may change them in place."""
        return self.batch.inputs(self._model).detach().to(torch.float32, copy=True)

    @property
    def baseline(self) -> Tensor:
        """These are inputs in which every segment is blank."""
        return self.batch.baseline(self._model).float()

    @property
    def segments(self) -> int:
        return self.batch.evidence.size(1)

    @property
    def copies_at_once(self) -> int:
        return int(np.clip(VALUES_AT_ONCE // self.inputs[0].numel(), 1, 64))

    def score(self, inputs: Tensor) -> Tensor:
        """Give the score that is explained, for each row of a batch like `inputs`."""
        batch = self._repeated(len(inputs))
        return self._target_of(batch).score(batch.run_on(self._model, inputs))

    @torch.no_grad()
    def score_without(self, removed: Tensor) -> Tensor:
        """Give the score with each row's segments, [rows, segments], taken out of the input."""
        batch = self._repeated(len(removed)).shortened()
        return self._target_of(batch).score(batch.without(removed).bind(self._model)())

    def attention(self, every_call: bool = False, with_gradients: bool = False) -> Trace:
        """Trace the model's attention. Methods share a pass that has all that they ask for."""
        for (has_calls, has_gradients), trace in self._traces.items():
            if has_calls >= every_call and has_gradients >= with_gradients:
                return trace
        batch = self.batch if every_call else self.batch.shortened()
        trace = trace_attention(batch.bind(self._model), batch, every_call, with_gradients)
        return self._traces.setdefault((every_call, with_gradients), trace)

    def to_segments(self, name: str, weights: Any) -> Tensor:
        """Sum what the method of that name returned over each segment."""
        if not isinstance(weights, Tensor | np.ndarray):
            found = type(weights).__name__
            raise InputError(f"the map {name}: must return a tensor or an array, not {found}.")
        weights, count = (
            torch.as_tensor(weights).detach().to(self.batch.evidence),
            len(self.batch.sizes),
        )
        if weights.shape == self.batch.evidence.shape:
            return weights
        pools = self.batch.pools(self.inputs)
        if weights.shape[:1] != (count,) or weights.shape[1:] not in pools:
            shapes = (str([count, *x]) for x in dict.fromkeys([*pools, (self.segments,)]))
            raise InputError(
                f"the map {name}: returned the shape {[*weights.shape]}. It must weigh the inputs, "
                f"the tokens or the segments, in one of: {', '.join(shapes)}."
            )
        return pools[weights.shape[1:]](weights)

    def _target_of(self, batch: Batch) -> Target:
        if not batch.target:
            raise ValueError("the model has no head of classes, so there is no score")
        return batch.target

    def _repeated(self, rows: int) -> Batch:
        count = len(self.batch.sizes)
        return self.batch if rows == count else self.batch.take([x % count for x in range(rows)])
