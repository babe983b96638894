"""An audit's work, in slices of a few examples. Any worker that has the model can do one."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import torch
from torch import Tensor

from ..metrics.heads import HeadScores
from ..metrics.interventions import choose_blocks
from .batch import UNUSED, Answer, Batch
from .edits import Editor
from .layers import list_heads
from .maps import Reading, read_attention
from .model import Model
from .settings import ATTRIBUTIONS, OWN, ROLLED

Arrays = dict[str, np.ndarray]  # under "<name>/<example>", or summed under a bare name

REMOVED = 0.2  # of the segments
SHARES = np.linspace(0, 1, 11)  # of the segments, at each step of a curve
RANDOM = "random order"


class Worker:
    def __init__(self, model: Model) -> None:
        self.model = model

    @cached_property
    def untrained(self) -> Model:
        return self.model.untrained()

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
    """Each example's maps and answer, from the model and from its untrained self."""

    batches: Sequence[Batch]
    names: Sequence[str]
    best: Sequence[int | None] | None  # the head of each, or none while it is being chosen

    def measure(self, worker: Worker, batch: Batch) -> Iterator[tuple[str, np.ndarray]]:
        batch = batch if {*ROLLED} & {*self.names} else batch.shortened()
        own = self._read(worker.model, batch, with_effects=True)
        rival = self._read(worker.untrained, replace(batch, answer=own.answer))
        yield "evidenced", batch.evidence.any(1).sum().cpu().numpy()
        yield "special", (1 - own.heads.sum(2)).relu().nansum(0).double().cpu().numpy()
        if own.effects is not None:
            yield "effects", own.effects.nansum(0).double().cpu().numpy()
        if own.answer:
            yield from _answers(batch, own.answer, own.output)
        for side, (whose, reading) in enumerate((("", own), ("untrained ", rival))):
            maps, scores = dict(reading.maps), HeadScores(list_heads(batch.layers))
            if self.best and self.best[0] is not None:
                maps["best-head"] = reading.heads[:, self.best[side] or 0]
            for name in (x for x in self.names if x in maps):
                yield from _by_example(f"{whose}{name}", batch, maps[name], batch.sizes)
            for row, size in enumerate(batch.sizes if scores.heads else ()):
                if reading is own or self.best is None:
                    rows, evidence = reading.heads[row, :, :size], batch.evidence[row, :size]
                    scores.add(rows.cpu().numpy(), evidence.cpu().numpy(), self.best is None)
            yield f"{whose}heads", scores.totals

    def _read(self, model: Model, batch: Batch, with_effects: bool = False) -> Reading:
        found = read_attention(batch.ready(model), batch, self.names, with_effects)
        for name in (x for x in self.names if x in ATTRIBUTIONS and x not in found.maps):
            assert found.answer
            found.maps[name] = batch.attribute(name, model, found.answer)
        return found


@dataclass(frozen=True, kw_only=True)
class CostSlice:
    """Falls in the answer's probability, as `cost` and `cost_random`; and heads' exact effects."""

    batches: Sequence[Batch]
    blocked: Mapping[str, tuple[int, int | None]]  # an own map -> its layer and head
    weights: Mapping[str, Mapping[int, np.ndarray]]  # each map, by example
    leading: Sequence[tuple[int, int]]
    curves: bool

    @torch.no_grad()
    def measure(self, worker: Worker, batch: Batch) -> Iterator[tuple[str, np.ndarray]]:
        model, batch = worker.model, batch.shortened()
        editor = Editor(model.module, batch.ready(model), batch)
        assert batch.answer
        answer = batch.answer.settled(editor.output)
        before, (blocks, ranks) = answer.probability(editor.output), self._draw(batch)

        def removing(removed: Tensor) -> Tensor:
            return answer.probability(batch.without(removed).ready(model)())

        for name, head in self.blocked.items():
            for column, blocked in blocks.items():
                cost = before - answer.probability(editor.blocking(blocked, *head))
                yield from _by_example(
                    f"{name}/{column}", batch, cost.where(blocked.any(1), np.nan)
                )
        if others := [x for x in self.weights if x not in OWN]:
            falls = {x: before - removing(ranks[x] < REMOVED) for x in (*others, RANDOM)}
            for name in others:
                yield from _by_example(f"{name}/cost", batch, falls[name])
                yield from _by_example(f"{name}/cost_random", batch, falls[RANDOM])
        edited = (editor.blocking(batch.evidence, *head) for head in self.leading)
        falls = [(answer.score(editor.output) - answer.score(x)).sum().item() for x in edited]
        yield "effects", np.array(falls)
        blank = removing(batch.evidence >= 0) if self.curves else None
        for name, own in ranks.items() if blank is not None else ():
            gone = [before, *(removing(own < x) for x in SHARES[1:-1]), blank]
            back = [blank, *(removing(own >= x) for x in SHARES[1:-1]), before]
            yield from _by_example(f"{name}/deletion", batch, torch.stack(gone, 1))
            yield from _by_example(f"{name}/insertion", batch, torch.stack(back, 1))

    def _draw(self, batch: Batch) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
        """The blocks, and the share of the segments that come before each, by each map."""
        blocks, ranks = (defaultdict(partial(torch.zeros_like, batch.evidence)) for _ in range(2))
        for row, (size, example) in enumerate(zip(batch.sizes, batch.examples, strict=True)):
            evidence = batch.evidence[row, :size].cpu().numpy()
            random = np.random.default_rng(example)
            for column, x in choose_blocks(evidence, np.ones(size, bool), random)[0].items():
                blocks[column][row, :size] = torch.tensor(x)
            lots = random.random(size)  # they break ties, and make `RANDOM`
            for name in (*self.weights, RANDOM):
                weights = self.weights.get(name, {}).get(example, np.zeros(size)).ravel()
                ranks[name][row, :size] = torch.tensor(
                    np.lexsort((lots, -weights)).argsort() / size
                )
        return blocks, ranks


Slice = MapSlice | CostSlice
Runner = Callable[[Iterable[Slice]], Iterator[Arrays]]  # in their order


def _answers(batch: Batch, answer: Answer, logits: Tensor) -> Iterator[tuple[str, np.ndarray]]:
    slots = (answer.classes != UNUSED).sum(1)
    yield from _by_example("explained", batch, answer.classes, slots.tolist())
    yield from _by_example("prediction", batch, logits.argmax(-1), answer.said(logits).tolist())
    yield from _by_example("right", batch, answer.is_right(logits))
    yield from _by_example("score", batch, answer.score(logits))


def _by_example(
    name: str, batch: Batch, values: Tensor, sizes: Sequence[int] | None = None
) -> Iterator[tuple[str, np.ndarray]]:
    for row, (example, own) in enumerate(zip(batch.examples, values.cpu().numpy(), strict=True)):
        yield f"{name}/{example}", own[: sizes[row]] if sizes else own
