"""An audit's work, in slices of a few examples. Any worker that has the model can do one."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import compress

import numpy as np
import torch
from torch import Tensor

from ..metrics.heads import HeadScores
from ..metrics.interventions import REMOVED, choose_blocks, share_before
from .batch import UNUSED, Answer, Batch
from .edits import Editor, is_read, replacement
from .layers import list_heads
from .maps import Reading, read_attention
from .model import Model
from .probe import Call, Probe
from .settings import ATTRIBUTIONS, ROLLED

Arrays = dict[str, np.ndarray]  # under "<name>/<example>", or summed under a bare name
Found = Iterator[tuple[str, np.ndarray]]
Head = tuple[int, int | None]  # a layer and a head, or all of its heads

SHARES = np.linspace(0, 1, 11)  # of the segments, at each step of a curve
RANDOM, SALIENCE = "random order", "salience order"


class Worker:
    def __init__(self, model: Model) -> None:
        self.model = model
        self._untrained: dict[int, Model] = {}

    def untrained(self, seed: int) -> Model:
        """It holds one at a time."""
        if seed not in self._untrained:
            self._untrained.clear()
            self._untrained[seed] = self.model.untrained(seed)
        return self._untrained[seed]

    def do(self, piece: "Slice") -> Arrays:
        found: Arrays = {}
        # Gradients are needed, and TF32 would blur them.
        with torch.inference_mode(False), torch.backends.cudnn.flags(True, allow_tf32=False):
            for batch in piece.batches:
                for key, values in piece.measure(self, batch.to(self.model.device)):
                    found[key] = np.array(found[key] + values if key in found else values)
        return found


@dataclass(frozen=True, kw_only=True)
class MapSlice:
    """Each example's maps and every head's scores, from the model or from an untrained one."""

    batches: Sequence[Batch]
    names: Sequence[str]
    choosing: bool  # whether these examples choose the best head
    best: int | None = None
    seed: int | None = None  # of the untrained model
    explained: Mapping[int, list[int]] = field(default_factory=dict)  # the answers that it is given

    def measure(self, worker: Worker, batch: Batch) -> Found:
        batch = batch if {*ROLLED} & {*self.names} else batch.shortened()
        if self.seed is None:
            reading = self._read(worker.model, batch)
            yield from _about_the_model(batch, reading)
        else:
            reading = self._read(worker.untrained(self.seed), self._with_answers(batch))
        maps, scores = dict(reading.maps), HeadScores(list_heads(batch.layers))
        if self.best is not None:
            maps["best-head"] = reading.heads[:, self.best]
        for name in (x for x in self.names if x in maps):
            yield from _by_example(name, batch, maps[name], batch.sizes)
        if scores.heads and (self.choosing or self.seed is None):
            for row, size in enumerate(batch.sizes):
                rows, evidence = reading.heads[row, :, :size], batch.evidence[row, :size]
                scores.add(rows.cpu().numpy(), evidence.cpu().numpy(), self.choosing)
        yield "heads", scores.totals

    def _with_answers(self, batch: Batch) -> Batch:
        if not batch.answer:
            return batch
        classes = batch.answer.classes.clone()
        for row, example in enumerate(batch.examples):
            own = self.explained[example]
            classes[row, : len(own)] = classes.new_tensor(own)
        return replace(batch, answer=replace(batch.answer, classes=classes))

    def _read(self, model: Model, batch: Batch) -> Reading:
        found = read_attention(batch.ready(model), batch, self.names)
        for name in (x for x in self.names if x in ATTRIBUTIONS and x not in found.maps):
            assert found.answer
            found.maps[name] = batch.attribute(name, model, found.answer)
        return found


@dataclass(frozen=True, kw_only=True)
class GradientSlice:
    """Every head's effect to first order, and whether each layer's rows reach the answer."""

    batches: Sequence[Batch]
    means: Sequence[np.ndarray]  # by layer, what replaces the evidence's values

    def measure(self, worker: Worker, batch: Batch) -> Found:
        batch, calls = batch.shortened(), []
        numbers, run = {x.number for x in batch.layers}, batch.ready(worker.model)

        def visit(number: int, call: Call) -> None:
            if number in numbers:
                calls.append(call)
                call.output.requires_grad_()

        with torch.enable_grad():
            with Probe(visit):
                output = run()
            assert batch.answer
            score = batch.answer.followed(output).centred_score(output).sum()
            gradients = torch.autograd.grad(
                score, [x.output for x in calls], materialize_grads=True
            )
        effects, reach = [], []
        with torch.no_grad():
            for layer, call, gradient, mean in zip(
                batch.layers, calls, gradients, self.means, strict=True
            ):
                change = replacement(layer, call, batch.evidence > 0, gradient.new_tensor(mean))
                in_rows = gradient[:, :, layer.rows] * is_read(layer, call)
                effects.append(-(change * in_rows).sum((0, 2, 3)))
                reach.append([in_rows.any().item(), gradient.any().item()])
        yield "effects", torch.cat(effects).double().cpu().numpy()
        yield "reach", np.array(reach, int)


@dataclass(frozen=True, kw_only=True)
class CostSlice:
    """How far each edit lowers the answer's score, and what its margin is worked out from."""

    batches: Sequence[Batch]
    means: Sequence[np.ndarray]  # by layer, [2, heads, channels]: for the evidence, and for others
    own: Mapping[str, Head]  # the maps whose values are replaced
    heads: Sequence[Head]  # those whose exact effect is wanted
    orders: Mapping[str, Mapping[int, np.ndarray]]  # by example; each one's top fifth is removed
    curves: bool

    @torch.no_grad()
    def measure(self, worker: Worker, batch: Batch) -> Found:
        model, batch = worker.model, batch.shortened()
        editor = Editor(model.module, batch.ready(model), batch)
        assert batch.answer
        answer, (others, ranks) = batch.answer.followed(editor.output), self._draw(batch)
        before = answer.centred_score(editor.output)

        def without(removed: Tensor) -> Tensor:
            return batch.without(removed).ready(model)()

        def replacing(head: Head, replaced: Tensor, kind: int = 0) -> Tensor:
            mean = before.new_tensor(self.means[head[0]][kind])
            return before - answer.centred_score(editor.replacing(replaced, mean, *head))

        if answer.is_class:
            yield from _by_example("logits", batch, editor.output[:, 0])
        elif answer.foils is not None and (answer.foils != UNUSED).all():
            yield from _by_example("margin", batch, before)
        else:  # with no context; or in a mosaic, whose other tiles count against it, with no tile
            hidden = batch.evidence > 0 if answer.is_fixed else batch.evidence >= 0
            yield from _by_example("margin", batch, before - answer.centred_score(without(hidden)))
        falls = {x: replacing(x, batch.evidence > 0) for x in {*self.own.values(), *self.heads}}
        for name, head in self.own.items():
            yield from _by_example(f"{name}/cost", batch, falls[head])
            yield from _by_example(f"{name}/cost_random", batch, replacing(head, others, kind=1))
        if self.heads:
            yield from _by_example("effects", batch, torch.stack([falls[x] for x in self.heads], 1))
        for name, own in ranks.items():
            fall = before - answer.centred_score(without(own < REMOVED))
            yield from _by_example(f"{name}/removal", batch, fall)
        if self.curves:
            explained = batch.answer.settled(editor.output)
            ends = editor.output, without(batch.evidence >= 0)
            for name in (x for x in ranks if x != SALIENCE):
                gone = [ends[0], *(without(ranks[name] < x) for x in SHARES[1:-1]), ends[1]]
                back = [ends[1], *(without(ranks[name] >= x) for x in SHARES[1:-1]), ends[0]]
                for kind, outputs in (("deletion", gone), ("insertion", back)):
                    curve = torch.stack([*map(explained.probability, outputs)], 1)
                    yield from _by_example(f"{name}/{kind}", batch, curve)

    def _draw(self, batch: Batch) -> tuple[Tensor, dict[str, Tensor]]:
        """Other segments to match the evidence's, and what share outranks each in each order."""
        others = torch.zeros_like(batch.evidence)
        ranks = defaultdict(partial(torch.ones_like, batch.evidence))
        for row, (size, example) in enumerate(zip(batch.sizes, batch.examples, strict=True)):
            evidence, valid = batch.evidence[row, :size].cpu().numpy(), np.ones(size, bool)
            random = np.random.default_rng(example)
            others[row, :size] = torch.tensor(
                choose_blocks(evidence, valid, random)[0]["cost_random"]
            )
            draws = random.random(size)
            for name, orders in self.orders.items():
                order = orders.get(example, np.zeros(size)).ravel()
                ranks[name][row, :size] = torch.tensor(share_before(order, valid, draws))
        return others, ranks


@dataclass(frozen=True, kw_only=True)
class ShortcutSlice:
    """The answer to the whole input, to all but the evidence, and to the evidence alone."""

    batches: Sequence[Batch]

    @torch.no_grad()
    def measure(self, worker: Worker, batch: Batch) -> Found:
        batch, touched = batch.shortened(), batch.evidence > 0
        counts = zip(batch.examples, touched.sum(1).tolist(), batch.sizes, strict=True)
        testable = {example for example, count, size in counts if 0 < count < size}
        if not (batch.answer and testable):
            return
        shown = batch, batch.without(touched), batch.without(~touched)
        outputs = [x.ready(worker.model)() for x in shown]
        if batch.answer.is_class:
            name, found = "logits", torch.cat(outputs, 1)
        else:
            answer = batch.answer.followed(outputs[0])
            no_context = batch.without(batch.evidence >= 0).ready(worker.model)()
            name, found = "margins", answer.margins(outputs, no_context)
            testable &= {*compress(batch.examples, answer.is_right(outputs[0]).tolist())}
        each = zip(batch.examples, _by_example(name, batch, found), strict=True)
        yield from (x for example, x in each if example in testable)


Slice = MapSlice | GradientSlice | CostSlice | ShortcutSlice
Runner = Callable[[Iterable[Slice]], Iterator[Arrays]]  # in their order


def _about_the_model(batch: Batch, reading: Reading) -> Found:
    yield "evidenced", batch.evidence.any(1).sum().cpu().numpy()
    yield "special", (1 - reading.heads.sum(2)).relu().nansum(0).double().cpu().numpy()
    for layer, sums in enumerate(reading.values):
        yield f"values {layer}", sums.double().cpu().numpy()
    if reading.answer:
        yield from _answers(batch, reading.answer, reading.output)


def _answers(batch: Batch, answer: Answer, logits: Tensor) -> Found:
    slots = (answer.classes != UNUSED).sum(1)
    yield from _by_example("explained", batch, answer.classes, slots.tolist())
    yield from _by_example("prediction", batch, logits.argmax(-1), answer.said(logits).tolist())
    yield from _by_example("followed", batch, answer.followed(logits).classes[:, 0])
    yield from _by_example("right", batch, answer.is_right(logits))
    yield from _by_example("on_top", batch, answer.is_on_top(logits))
    yield from _by_example("score", batch, answer.score(logits))


def _by_example(
    name: str, batch: Batch, values: Tensor, sizes: Sequence[int] | None = None
) -> Found:
    for row, (example, own) in enumerate(zip(batch.examples, values.cpu().numpy(), strict=True)):
        yield f"{name}/{example}", own[: sizes[row]] if sizes else own
