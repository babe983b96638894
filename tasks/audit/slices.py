"""An audit's work is cut into slices of a few examples, which any worker can do."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from typing import Any, Generic, Self, TypeVar

import numpy as np
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

from ..core.device import multiplies_with_onednn
from .batch import Batch
from .model import CPU, Model
from .placement import is_out_of_memory
from .queries import QuerySet
from .rough import in_bfloat16, may_gain
from .trace import trace_attention
from .worker import Worker

Found = TypeVar("Found")

SLICE = 16  # examples
FEW_TOKENS = 256
ROUNDED_SCORE, ROUNDED_WEIGHTS = 0.02, 0.1  # the most error, as a share of a size and of a spread


@dataclass(frozen=True, kw_only=True)
class Slice(ABC, Generic[Found]):
    batches: Sequence[Batch]
    is_rough: bool = False  # whether its passes may be in bfloat16
    seed: int | None = None  # of the untrained model that runs in place of the real one

    def run(self, worker: Worker) -> list[Found]:
        """A batch that does not fit in memory is halved."""
        model = worker.model if self.seed is None else worker.untrained(self.seed)
        waiting, found = deque(self.batches), []
        with in_bfloat16(model) if self.is_rough else nullcontext():
            while waiting:
                rows = range(len((batch := waiting.popleft()).sizes))
                try:
                    with _fastest_attention(model, batch):
                        found.append(self.measure(model, batch.to(model.device)))
                except Exception as error:
                    if len(rows) == 1 or not is_out_of_memory(error):
                        raise
                    waiting.extendleft(
                        map(batch.take, (rows[len(rows) // 2 :], rows[: len(rows) // 2]))
                    )
        return found

    @abstractmethod
    def measure(self, model: Model, batch: Batch) -> Found: ...


def _fastest_attention(model: Model, batch: Batch) -> AbstractContextManager[Any]:
    """The fused kernel calls oneDNN on tiny blocks, so on few tokens plain products win."""
    is_short = 0 < max((x.segments.size(1) for x in batch.layers), default=0) <= FEW_TOKENS
    is_slow = is_short and model.device == CPU and multiplies_with_onednn()
    return sdpa_kernel(SDPBackend.MATH) if is_slow else nullcontext()


@dataclass(frozen=True, kw_only=True)
class PartedSlice(Slice[Found]):
    """It does several parts, such as one for each map, which the store keeps apart.

    What it finds has `by_part`, which holds each part's result for each example.
    """

    parts: Mapping[Any, Any]  # each one's name, and all that it takes beyond the rest of the slice

    def only(self, names: Iterable[Any]) -> Self:
        return replace(self, parts={name: self.parts[name] for name in names})


def in_slices(examples: Iterable[int], queries: QuerySet) -> list[tuple[int, ...]]:
    """Cut the examples into slices, with those of a like length together."""
    order = sorted(map(int, examples), key=lambda example: queries.lengths[example])
    size = max(SLICE, queries.model.batch_size or 0)
    return [tuple(order[start : start + size]) for start in range(0, len(order), size)]


@dataclass(frozen=True, kw_only=True)
class RoundingSlice(Slice[bool]):
    """Say whether rough passes are faster here, and near enough to exact ones.

    The scores of the model must agree, and so must the order of its untrained self's weights.
    """

    def measure(self, model: Model, batch: Batch) -> bool:
        if not may_gain(model):
            return False
        batch = batch.shortened()
        exact = trace_attention(batch.bind(model), batch)
        with in_bfloat16(model):
            rough = trace_attention(batch.bind(model), batch)
        if self.seed is not None:
            spread = exact.heads - exact.heads.mean(2, keepdim=True)
            return bool((rough.heads - exact.heads).norm() <= ROUNDED_WEIGHTS * spread.norm())
        if not exact.target:
            return True
        scores = [
            exact.target.followed(exact.output).centred_score(x.output) for x in (exact, rough)
        ]
        return bool((scores[0] - scores[1]).abs().mean() <= ROUNDED_SCORE * scores[0].abs().mean())


def as_array(tensor: Tensor) -> np.ndarray:
    return tensor.double().cpu().numpy()
