"""The slice of work that makes the maps, and reads the model's answers."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import torch

from ..metrics.heads import HeadScores
from .batch import Batch
from .checks import blaming
from .layers import list_heads
from .methods import MapCall, Method, Methods, Need
from .model import Model, seeded
from .records import Record
from .slices import PartedSlice, as_array
from .target import UNUSED
from .trace import Trace


@dataclass(frozen=True)
class Prediction(Record):
    """How the model answered one query. A list has a class for each slot of the answer."""

    explained: list[int]
    predicted: list[int]
    followed: int  # the first class of the answer that edits follow
    is_right: bool
    is_on_top: bool
    score: float


@dataclass(frozen=True)
class BatchMaps(Record):
    by_part: dict[str, dict[int, np.ndarray]]  # by map and example, [segments]; they may be signed
    head_totals: np.ndarray  # as in `HeadScores`
    special: np.ndarray  # [heads], the summed weight on tokens that are no segments
    value_sums: dict[int, np.ndarray]  # by layer, as `sum_values` gives them
    predictions: dict[int, Prediction]
    with_evidence: int  # examples


@dataclass(frozen=True, kw_only=True)
class MapSlice(PartedSlice[BatchMaps]):
    """Make each example's maps and every head's scores, with the model or an untrained one.

    Its parts are the methods.
    """

    choosing: bool  # whether these examples choose the best head
    best: int | None = None
    explained: Mapping[int, list[int]] = field(default_factory=dict)  # the answers that it is given

    def only(self, names: Iterable[Any]) -> Self:
        part = super().only(names)
        needs_best = any(Need.BEST_HEAD in x.needs for x in part.parts.values())
        return part if needs_best else replace(part, best=None)

    def measure(self, model: Model, batch: Batch) -> BatchMaps:
        methods: Methods = self.parts
        if self.seed is not None:
            batch = self._with_trained_answers(batch)
        if self.best is None:
            methods = {k: x for k, x in methods.items() if Need.BEST_HEAD not in x.needs}
        shared = [x.needs for x in methods.values() if Need.ATTENTION in x.needs]
        call = MapCall(model, batch, self.best)
        trace = call.attention(
            *(any(x in own for own in shared) for x in (Need.CHAIN, Need.ANSWER))
        )
        scores, settled = HeadScores(list_heads(batch.layers)), replace(batch, target=trace.target)
        if scores.heads and (self.choosing or self.seed is None):
            heads, evidence = trace.heads.cpu().numpy(), batch.evidence.cpu().numpy()
            for row, size in enumerate(batch.sizes):
                scores.add(heads[row, :, :size], evidence[row, :size], self.choosing)
        weights = {}
        for name, method in methods.items():
            is_shared = Need.ATTENTION in method.needs
            calls = [call] if is_shared else _one_by_one(model, settled)
            weights[name] = {k: x for own in calls for k, x in _make(name, method, own).items()}
        sums = zip(batch.layers, trace.value_sums, strict=True) if self.seed is None else ()
        return BatchMaps(
            by_part=weights,
            head_totals=scores.totals,
            special=as_array((1 - trace.heads.sum(2)).relu().nansum(0)),
            value_sums={layer.number: as_array(x) for layer, x in sums},
            predictions=_predictions(batch, trace) if self.seed is None else {},
            with_evidence=int(batch.evidence.any(1).sum()),
        )

    def _with_trained_answers(self, batch: Batch) -> Batch:
        if not batch.target:
            return batch
        classes = batch.target.classes.clone()
        for row, example in enumerate(batch.examples):
            own = self.explained[example]
            classes[row, : len(own)] = classes.new_tensor(own)
        return replace(batch, target=replace(batch.target, classes=classes))


def _one_by_one(model: Model, batch: Batch) -> list[MapCall]:
    return [MapCall(model, batch.take([row])) for row in range(len(batch.sizes))]


def _make(name: str, method: Method, call: MapCall) -> dict[int, np.ndarray]:
    """A method that draws from torch's generator gets the same draws in any slice."""
    batch = call.batch
    with blaming(f"the map {name}", "failed"), torch.enable_grad(), seeded(batch.examples[0]):
        weights = call.to_segments(name, method.function(call)).cpu().numpy()
    return {
        x: own[:size] for x, own, size in zip(batch.examples, weights, batch.sizes, strict=True)
    }


def _predictions(batch: Batch, trace: Trace) -> dict[int, Prediction]:
    if not (target := trace.target):
        return {}
    logits = trace.output
    columns = (
        *(
            target.classes,
            (target.classes != UNUSED).sum(1),
            logits.argmax(-1),
            target.said(logits),
        ),
        *(target.followed(logits).classes[:, 0], target.is_right(logits), target.is_on_top(logits)),
        target.score(logits),
    )
    rows = zip(batch.examples, *(x.tolist() for x in columns), strict=True)
    return {
        example: Prediction(explained[:slots], predicted[:said], *rest)
        for example, explained, slots, predicted, said, *rest in rows
    }
