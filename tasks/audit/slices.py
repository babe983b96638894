"""An audit's work, in slices of a few examples, and the records that each kind of slice returns."""

from abc import ABC, abstractmethod
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from typing import Any, Generic, Self, TypeVar

import numpy as np
import torch
from torch import Tensor

from ...models.shared.probe import Call
from ..metrics.heads import HeadScores
from ..metrics.interventions import REMOVED, choose_blocks, share_before
from .batch import Batch
from .checks import blaming
from .edits import Editor, is_read, replacement
from .layers import Layer, list_heads, watching
from .methods import MapCall, Method, Methods, Need
from .model import Model, seeded
from .placement import is_out_of_memory
from .queries import QuerySet
from .records import Record
from .rough import in_bfloat16, may_gain
from .target import UNUSED
from .trace import Trace, trace_attention
from .worker import Worker

Found = TypeVar("Found")

SLICE = 16  # examples
SHARES = np.linspace(0, 1, 11)  # of the segments, at each step of a curve
ROUNDED_SCORE, ROUNDED_WEIGHTS = 0.02, 0.1  # the most error, as a share of a size and of a spread
RANDOM, SALIENCE = "random order", "salience order"


@dataclass(frozen=True, kw_only=True)
class Slice(ABC, Generic[Found]):
    batches: Sequence[Batch]
    is_rough: bool = False  # whether its passes may be in bfloat16

    def run(self, worker: Worker) -> list[Found]:
        """A batch that does not fit in memory is halved."""
        model, waiting, found = self.model_of(worker), deque(self.batches), []
        with in_bfloat16(model) if self.is_rough else nullcontext():
            while waiting:
                rows = range(len((batch := waiting.popleft()).sizes))
                try:
                    found.append(self.measure(model, batch.to(model.device)))
                except Exception as error:
                    if len(rows) == 1 or not is_out_of_memory(error):
                        raise
                    waiting.extendleft(
                        map(batch.take, (rows[len(rows) // 2 :], rows[: len(rows) // 2]))
                    )
        return found

    def model_of(self, worker: Worker) -> Model:
        return worker.model

    @abstractmethod
    def measure(self, model: Model, batch: Batch) -> Found: ...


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
    seed: int | None = None  # of the untrained model
    explained: Mapping[int, list[int]] = field(default_factory=dict)  # the answers that it is given

    def only(self, names: Iterable[Any]) -> Self:
        part = super().only(names)
        needs_best = any(Need.BEST_HEAD in x.needs for x in part.parts.values())
        return part if needs_best else replace(part, best=None)

    def model_of(self, worker: Worker) -> Model:
        return worker.model if self.seed is None else worker.untrained(self.seed)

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

    def measure(self, model: Model, batch: Batch) -> HeadGradients:
        batch, calls = batch.shortened(), []
        run = batch.bind(model)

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
    """How far each edit lowered each example's score."""

    by_part: dict[Any, dict[int, Any]]
    logits: dict[int, np.ndarray]  # of a classifier, whose margins come from all the examples'
    margins: dict[int, float]  # of any other model


@dataclass(frozen=True, kw_only=True)
class EditSlice(PartedSlice[Falls]):
    """Replace the values that a head reads: the evidence's, or as many other segments'.

    A part's name is a layer, a head or None for all, and whether the edit is of the evidence.
    """

    means: Mapping[int, np.ndarray]  # by layer, [2, heads, channels]: for the evidence, and others

    @torch.no_grad()
    def measure(self, model: Model, batch: Batch) -> Falls:
        batch, falls, groups = batch.shortened(), {}, defaultdict(list)
        for layer, head, is_on_evidence in self.parts:
            groups[layer, is_on_evidence, head is None].append(head)
        copies = min(batch.copies_at_once(model), max(map(len, groups.values()), default=1))
        rows = [*range(len(batch.sizes))] * copies  # each copy has another head edited
        stacked = batch.take(rows)
        editor = Editor(model.module, stacked.bind(model), stacked)
        assert stacked.target
        target = stacked.target.followed(editor.output)
        before, others = target.centred_score(editor.output), _draw_others(batch)[rows]
        for (layer, is_on_evidence, is_whole), heads in groups.items():
            mean = before.new_tensor(self.means[layer][0 if is_on_evidence else 1])
            replaced = stacked.evidence > 0 if is_on_evidence else others
            for chosen in (heads[x : x + copies] for x in range(0, len(heads), copies)):
                by_row = None if is_whole else np.resize(chosen, copies).repeat(len(batch.sizes))
                after = target.centred_score(editor.replacing(replaced, mean, layer, by_row))
                for head, own in zip(chosen, (before - after).view(copies, -1), strict=False):
                    falls[layer, head, is_on_evidence] = _by_example(batch, own)
        output, target = editor.output[: len(batch.sizes)], target.take(range(len(batch.sizes)))
        if target.is_class:
            return Falls(
                falls, dict(zip(batch.examples, output[:, 0].cpu().numpy(), strict=True)), {}
            )
        margins = target.centred_score(output)
        if target.foils is None or (target.foils == UNUSED).any():
            # Against no context; or in a mosaic, whose other tiles count against it, with no tile.
            bare = batch.without(batch.evidence > 0 if target.is_fixed else batch.evidence >= 0)
            margins = margins - target.centred_score(bare.bind(model)())
        return Falls(falls, {}, _by_example(batch, margins))


@dataclass(frozen=True, kw_only=True)
class RemovalSlice(PartedSlice[Falls]):
    """Take segments out of the input, in each order. A part has that order's weights, by example.

    It gives the fall without the top fifth. With `curves`, the answer's probability follows, at
    each of `SHARES` as they are taken out, and then as they are put back.
    """

    curves: bool

    @torch.no_grad()
    def measure(self, model: Model, batch: Batch) -> Falls:
        batch, falls = batch.shortened(), {}
        whole = batch.bind(model)()
        assert batch.target
        followed, explained = batch.target.followed(whole), batch.target.settled(whole)

        def without(removed: Tensor) -> Tensor:
            return batch.without(removed).bind(model)()

        blank = without(batch.evidence >= 0) if self.curves else whole
        for name, orders in self.parts.items():
            ranks = _rank(batch, orders)
            columns = [
                followed.centred_score(whole) - followed.centred_score(without(ranks < REMOVED))
            ]
            if self.curves and name != SALIENCE:
                gone = [whole, *(without(ranks < x) for x in SHARES[1:-1]), blank]
                back = [blank, *(without(ranks >= x) for x in SHARES[1:-1]), whole]
                columns += map(explained.probability, gone + back)
            falls[name] = _by_example(batch, torch.stack(columns, 1))
        return Falls(falls, {}, {})


def _draws(batch: Batch) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Give each example's other segments, as many as its evidence has, and its breakers of ties."""
    for evidence, size, example in zip(batch.evidence, batch.sizes, batch.examples, strict=True):
        random = np.random.default_rng(example)
        blocks, _ = choose_blocks(evidence[:size].cpu().numpy(), np.ones(size, bool), random)
        yield blocks["cost_random"], random.random(size)


def _draw_others(batch: Batch) -> Tensor:
    others = torch.zeros_like(batch.evidence)
    for row, (own, _) in enumerate(_draws(batch)):
        others[row, : len(own)] = torch.tensor(own)
    return others


def _rank(batch: Batch, orders: Mapping[int, np.ndarray]) -> Tensor:
    """Give the share of the segments before each. With no weights, their order is random."""
    ranks = torch.ones_like(batch.evidence)
    for row, (example, (_, ties)) in enumerate(zip(batch.examples, _draws(batch), strict=True)):
        order = orders.get(example, np.zeros(len(ties))).ravel()
        ranks[row, : len(ties)] = torch.tensor(share_before(order, np.ones(len(ties), bool), ties))
    return ranks


@dataclass(frozen=True)
class Ablation(Record):
    """One example's answers to its whole input, to all but the evidence, and to that alone."""

    logits: np.ndarray | None  # of a classifier, [3, classes]
    margins: np.ndarray | None  # of any other model, [3]


@dataclass(frozen=True, kw_only=True)
class ShortcutSlice(Slice[dict[int, Ablation]]):
    @torch.no_grad()
    def measure(self, model: Model, batch: Batch) -> dict[int, Ablation]:
        batch, touched = batch.shortened(), batch.evidence > 0
        counts = touched.sum(1)
        testable = (counts > 0) & (counts < counts.new_tensor(batch.sizes))
        if not (batch.target and testable.any()):
            return {}
        shown = batch, batch.without(touched), batch.without(~touched)
        outputs = [x.bind(model)() for x in shown]
        if batch.target.is_class:
            found = [Ablation(x, None) for x in torch.cat(outputs, 1).cpu().numpy()]
        else:
            target = batch.target.followed(outputs[0])
            no_context = batch.without(batch.evidence >= 0).bind(model)()
            found = [Ablation(None, x) for x in _as_array(target.margins(outputs, no_context))]
            testable &= target.is_right(outputs[0])
        return {batch.examples[x]: found[x] for x in testable.nonzero()[:, 0].tolist()}


@dataclass(frozen=True, kw_only=True)
class RoundingSlice(Slice[bool]):
    """Say whether rough passes are faster here, and near enough to exact ones.

    The scores of the model must agree, and so must the order of its untrained self's weights.
    """

    seed: int | None = None

    def model_of(self, worker: Worker) -> Model:
        return worker.model if self.seed is None else worker.untrained(self.seed)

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


def _by_example(batch: Batch, values: Tensor) -> dict[int, Any]:
    return dict(zip(batch.examples, _as_array(values), strict=True))


def _as_array(tensor: Tensor) -> np.ndarray:
    return tensor.double().cpu().numpy()
