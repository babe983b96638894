"""The slices of work that edit a model's attention or its inputs, and see how its answer falls."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ...models.shared.probe import Call
from ..metrics.interventions import REMOVED, choose_blocks, share_before
from .batch import Batch
from .edits import Editor, is_read, replacement
from .layers import Layer, watching
from .model import Model
from .records import Record
from .slices import PartedSlice, Slice, as_array

SHARES = np.linspace(0, 1, 11)  # of the segments, at each step of a curve
RANDOM, SALIENCE = "random order", "salience order"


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
        return HeadGradients(as_array(torch.cat(effects)), *np.array(reach).T)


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
        if not target.has_foils:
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
            found = [Ablation(None, x) for x in as_array(target.margins(outputs, no_context))]
            testable &= target.is_right(outputs[0])
        return {batch.examples[x]: found[x] for x in testable.nonzero()[:, 0].tolist()}


def _by_example(batch: Batch, values: Tensor) -> dict[int, Any]:
    return dict(zip(batch.examples, as_array(values), strict=True))
