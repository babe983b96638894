"""An audit's work, in slices of a few examples, and the records that each kind of slice returns."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Generic, TypeVar

import numpy as np
import torch
from torch import Tensor

from ...models.shared.probe import Call
from ..metrics.heads import HeadScores
from ..metrics.interventions import REMOVED, choose_blocks, share_before
from .batch import Batch
from .checks import blaming
from .edits import Editor, is_read, replacement
from .layers import Head, Layer, list_heads, watching
from .methods import MapCall, Method, Methods, Need
from .model import Model, seeded
from .records import Record
from .target import UNUSED, Target
from .trace import Trace
from .worker import Worker

Found = TypeVar("Found")

SLICE = 16  # examples
SHARES = np.linspace(0, 1, 11)  # of the segments, at each step of a curve
RANDOM, SALIENCE = "random order", "salience order"


@dataclass(frozen=True, kw_only=True)
class Slice(ABC, Generic[Found]):
    batches: Sequence[Batch]

    def run(self, worker: Worker) -> list[Found]:
        return [self.measure(worker, x.to(worker.model.device)) for x in self.batches]

    @abstractmethod
    def measure(self, worker: Worker, batch: Batch) -> Found: ...


def in_slices(examples: Iterable[int], lengths: np.ndarray) -> list[tuple[int, ...]]:
    """Cut the examples into slices, with those of a like length together."""
    order = sorted(map(int, examples), key=lambda example: lengths[example])
    return [tuple(order[start : start + SLICE]) for start in range(0, len(order), SLICE)]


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
    weights: dict[str, dict[int, np.ndarray]]  # by map and example, [segments]; they may be signed
    head_totals: np.ndarray  # as in `HeadScores`
    special: np.ndarray  # [heads], the summed weight on tokens that are no segments
    value_sums: dict[int, np.ndarray]  # by layer, as `sum_values` gives them
    predictions: dict[int, Prediction]
    with_evidence: int  # examples


@dataclass(frozen=True, kw_only=True)
class MapSlice(Slice[BatchMaps]):
    """Make each example's maps and every head's scores, with the model or an untrained one."""

    methods: Methods
    choosing: bool  # whether these examples choose the best head
    best: int | None = None
    seed: int | None = None  # of the untrained model
    explained: Mapping[int, list[int]] = field(default_factory=dict)  # the answers that it is given

    def measure(self, worker: Worker, batch: Batch) -> BatchMaps:
        model, methods = worker.model, {**self.methods}
        if self.seed is not None:
            model, batch = worker.untrained(self.seed), self._with_trained_answers(batch)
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
            weights=weights,
            head_totals=scores.totals,
            special=_as_array((1 - trace.heads.sum(2)).relu().nansum(0)),
            value_sums={layer.number: _as_array(x) for layer, x in sums},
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


@dataclass(frozen=True)
class HeadGradients(Record):
    effects: np.ndarray  # [heads], to first order, summed over the examples
    through_rows: np.ndarray  # [layers], whether the rows that we read reach the answer
    through_any: np.ndarray  # [layers], whether any rows do


@dataclass(frozen=True, kw_only=True)
class GradientSlice(Slice[HeadGradients]):
    """Find every head's effect to first order, and whether each layer's rows reach the answer."""

    means: Mapping[int, np.ndarray]  # by layer, what replaces the evidence's values

    def measure(self, worker: Worker, batch: Batch) -> HeadGradients:
        batch, calls = batch.shortened(), []
        run = batch.bind(worker.model)

        def keep(_: Layer, call: Call) -> None:
            calls.append(call)
            call.output.requires_grad_()

        with torch.enable_grad():
            with watching(batch.layers, keep):
                output = run()
            assert batch.target
            score = batch.target.followed(output).centred_score(output).sum()
            ends = [x.output for x in calls]
            gradients = torch.autograd.grad(score, ends, materialize_grads=True)
        effects, reach = [], []
        with torch.no_grad():
            for layer, call, gradient in zip(batch.layers, calls, gradients, strict=True):
                mean = gradient.new_tensor(self.means[layer.number])
                change = replacement(layer, call, batch.evidence > 0, mean)
                in_rows = gradient[:, :, layer.rows] * is_read(layer, call)
                effects.append(-(change * in_rows).sum((0, 2, 3)))
                reach.append([in_rows.any().item(), gradient.any().item()])
        return HeadGradients(_as_array(torch.cat(effects)), *np.array(reach).T)


@dataclass(frozen=True)
class Falls(Record):
    """How far each edit lowered one example's score."""

    logits: np.ndarray | None  # of a classifier, whose margins come from those of all the examples
    margin: float | None  # of any other model
    on_evidence: dict[Head, float]  # with the values that those heads read there replaced
    on_others: dict[Head, float]  # the same with as many other segments
    removals: dict[str, float]  # by order, without its top fifth
    deletions: dict[str, np.ndarray]  # by order, the answer's probability at each of `SHARES`
    insertions: dict[str, np.ndarray]


@dataclass(frozen=True, kw_only=True)
class CostSlice(Slice[dict[int, Falls]]):
    """Edit the attention and the inputs, and see how far the answer's score falls."""

    means: Mapping[int, np.ndarray]  # by layer, [2, heads, channels]: for the evidence, and others
    tested: Sequence[Head]  # those of the maps that get the verdict `used`
    heads: Sequence[Head]  # those whose exact effect is wanted
    orders: Mapping[str, Mapping[int, np.ndarray]]  # by example; each one's top fifth is removed
    curves: bool

    @torch.no_grad()
    def measure(self, worker: Worker, batch: Batch) -> dict[int, Falls]:
        model, batch = worker.model, batch.shortened()
        editor = Editor(model.module, batch.bind(model), batch)
        assert batch.target
        target, (others, ranks) = batch.target.followed(editor.output), self._draw(batch)
        before = target.centred_score(editor.output)

        def without(removed: Tensor) -> Tensor:
            return batch.without(removed).bind(model)()

        def fall(output: Tensor) -> np.ndarray:
            return _as_array(before - target.centred_score(output))

        def replacing(head: Head, replaced: Tensor, kind: int) -> np.ndarray:
            mean = before.new_tensor(self.means[head[0]][kind])
            return fall(editor.replacing(replaced, mean, *head))

        margins, logits = None, None
        if target.is_class:
            logits = editor.output[:, 0].cpu().numpy()
        elif target.foils is not None and (target.foils != UNUSED).all():
            margins = _as_array(before)
        else:  # with no context; or in a mosaic, whose other tiles count against it, with no tile
            margins = fall(without(batch.evidence > 0 if target.is_fixed else batch.evidence >= 0))
        edited = dict.fromkeys((*self.tested, *self.heads))
        tables = (
            {x: replacing(x, batch.evidence > 0, kind=0) for x in edited},
            {x: replacing(x, others, kind=1) for x in self.tested},
            {name: fall(without(x < REMOVED)) for name, x in ranks.items()},
            *self._curves(batch.target.settled(editor.output), editor.output, without, ranks),
        )
        return {
            example: Falls(
                None if logits is None else logits[row],
                None if margins is None else margins[row],
                *(_row_of(table, row) for table in tables),
            )
            for row, example in enumerate(batch.examples)
        }

    def _curves(
        self,
        target: Target,
        whole: Tensor,
        without: Callable[[Tensor], Tensor],
        ranks: Mapping[str, Tensor],
    ) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
        ranks = {name: x for name, x in ranks.items() if name != SALIENCE and self.curves}
        if not ranks:
            return {}, {}
        blank, deletions, insertions = without(ranks[RANDOM] >= 0), {}, {}
        for name, own in ranks.items():
            gone = [whole, *(without(own < x) for x in SHARES[1:-1]), blank]
            back = [blank, *(without(own >= x) for x in SHARES[1:-1]), whole]
            deletions[name], insertions[name] = (
                _as_array(torch.stack([*map(target.probability, x)], 1)) for x in (gone, back)
            )
        return deletions, insertions

    def _draw(self, batch: Batch) -> tuple[Tensor, dict[str, Tensor]]:
        """Draw other segments to match the evidence's, and rank the segments in each order."""
        others = torch.zeros_like(batch.evidence)
        ranks = defaultdict(partial(torch.ones_like, batch.evidence))
        for row, (size, example) in enumerate(zip(batch.sizes, batch.examples, strict=True)):
            evidence, valid = batch.evidence[row, :size].cpu().numpy(), np.ones(size, bool)
            random = np.random.default_rng(example)
            blocks, _ = choose_blocks(evidence, valid, random)
            others[row, :size], draws = torch.tensor(blocks["cost_random"]), random.random(size)
            for name, orders in self.orders.items():
                order = orders.get(example, np.zeros(size)).ravel()
                ranks[name][row, :size] = torch.tensor(share_before(order, valid, draws))
        return others, ranks


@dataclass(frozen=True)
class Ablation(Record):
    """One example's answers to its whole input, to all but the evidence, and to that alone."""

    logits: np.ndarray | None  # of a classifier, [3, classes]
    margins: np.ndarray | None  # of any other model, [3]


@dataclass(frozen=True, kw_only=True)
class ShortcutSlice(Slice[dict[int, Ablation]]):
    @torch.no_grad()
    def measure(self, worker: Worker, batch: Batch) -> dict[int, Ablation]:
        batch, touched = batch.shortened(), batch.evidence > 0
        counts = touched.sum(1)
        testable = (counts > 0) & (counts < counts.new_tensor(batch.sizes))
        if not (batch.target and testable.any()):
            return {}
        shown = batch, batch.without(touched), batch.without(~touched)
        outputs = [x.bind(worker.model)() for x in shown]
        if batch.target.is_class:
            found = [Ablation(x, None) for x in torch.cat(outputs, 1).cpu().numpy()]
        else:
            target = batch.target.followed(outputs[0])
            no_context = batch.without(batch.evidence >= 0).bind(worker.model)()
            found = [Ablation(None, x) for x in _as_array(target.margins(outputs, no_context))]
            testable &= target.is_right(outputs[0])
        return {batch.examples[x]: found[x] for x in testable.nonzero()[:, 0].tolist()}


def _row_of(table: Mapping[Any, np.ndarray], row: int) -> dict[Any, Any]:
    return {key: x[row] for key, x in table.items()}


def _as_array(tensor: Tensor) -> np.ndarray:
    return tensor.double().cpu().numpy()
