"""Run the model with some of its attention edited: values replaced, or weights blocked."""

import copy
from collections import defaultdict
from collections.abc import Callable
from contextlib import ExitStack
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from ...models.shared.probe import Call, Probe
from .batch import Batch, Run
from .layers import Layer, watching
from .stand_ins import standing_in

Heads = int | np.ndarray | None  # one head, or one for each example, or all of them

FLOOR = 1e-30  # so that weight is spread evenly where none is left


class _Block(NamedTuple):
    calls: range  # of attention, that ran inside it
    output: object


def shift(layer: Layer, call: Call, blocked: Tensor) -> Tensor:
    """How the weights of the rows that are read change, [batch, heads, rows, keys].

    `blocked` is the share of each segment, [examples, segments]. Its weight moves to the other
    segments, in proportion. Tokens that are no segments keep theirs.
    """
    is_segment, opening = (
        _on_keys(layer, call, x) for x in (torch.ones_like(blocked), 1 - blocked)
    )
    weights = call.weights(layer.rows) * is_segment
    left = (weights + FLOOR) * opening
    total = left.sum(-1, keepdim=True)
    moved = left / total * weights.sum(-1, keepdim=True)
    return torch.where((total > 0) & is_read(layer, call), moved - weights, 0)


def replacement(layer: Layer, call: Call, replaced: Tensor, mean: Tensor) -> Tensor:
    """How the rows that are read change, [batch, heads, rows, channels], if no weight moves.

    The values of the segments that are `replaced`, [examples, segments], become `mean`, which is
    [heads, channels].
    """
    weights = call.weights(layer.rows) * _on_keys(layer, call, replaced) * is_read(layer, call)
    return weights.sum(-1, keepdim=True) * mean[:, None] - weights @ call.values


def sum_values(layer: Layer, call: Call, evidence: Tensor) -> Tensor:
    """Over the evidence's tokens and the others: [2, heads, channels + 1], with counts last."""
    values = functional.pad(call.values, (0, 1), value=1)
    parts = (_on_keys(layer, call, x) for x in (evidence > 0, evidence == 0))
    return torch.stack([(x @ values).sum((0, 2)) for x in parts])


def is_read(layer: Layer, call: Call) -> Tensor:
    """Which of the layer's rows the answer is read from in each example, [batch, 1, rows, 1]."""
    query = layer.query[..., layer.rows].expand(len(call.values) // layer.windows, -1, -1)
    return query.flatten(0, 1)[:, None, :, None] > 0


def _on_keys(layer: Layer, call: Call, by_segment: Tensor) -> Tensor:
    return layer.to_tokens(by_segment).reshape(len(call.values), 1, 1, -1).to(call.values)


class Editor:
    """Run one batch again for each edit, without the blocks that come before the edited layer."""

    @torch.no_grad()
    def __init__(self, network: nn.Module, run: Run, batch: Batch) -> None:
        self._run, self._layers = run, {x.number: x for x in batch.layers}
        if not batch.layers:
            self.output = run()
            return
        probe, starts, runs = Probe(lambda *_: None), {}, defaultdict(list)

        def enter(module: nn.Module, _: object) -> None:
            starts[module] = probe.calls

        def leave(module: nn.Module, _: object, output: object) -> None:
            calls = range(starts[module], probe.calls)
            is_skippable = bool(calls) and calls.stop <= batch.layers[-1].call
            runs[module].append(_Block(calls, copy.deepcopy(output)) if is_skippable else None)

        with ExitStack() as hooks, probe:
            for module in network.modules():
                hooks.enter_context(module.register_forward_pre_hook(enter))
                hooks.enter_context(module.register_forward_hook(leave, prepend=True))
            self.output = run()
        self.blocks = {module: x[0] for module, x in runs.items() if len(x) == 1 and x[0]}

    def blocking(self, blocked: Tensor, layer: int, head: Heads) -> Tensor:
        """Give the output with those segments blocked, in those heads of a layer."""
        return self._edited(lambda own, call: shift(own, call, blocked) @ call.values, layer, head)

    def replacing(self, replaced: Tensor, mean: Tensor, layer: int, head: Heads) -> Tensor:
        """Give the output with those segments' values replaced, in those heads of a layer."""
        return self._edited(lambda own, call: replacement(own, call, replaced, mean), layer, head)

    @torch.no_grad()
    def _edited(self, change: Callable[[Layer, Call], Tensor], layer: int, head: Heads) -> Tensor:
        own = self._layers[layer]
        before = {module: x for module, x in self.blocks.items() if x.calls.stop <= own.call}
        skipped = {number for block in before.values() for number in block.calls}

        def edit(_: Layer, call: Call) -> Tensor:
            output, changes = call.output.clone(), change(own, call)
            if head is not None:
                chosen = torch.as_tensor(head, device=output.device).view(-1, 1, 1)
                is_chosen = torch.arange(own.heads, device=output.device) == chosen
                changes = changes.unflatten(0, (-1, own.windows)) * is_chosen[..., None, None]
            output[:, :, own.rows] += changes.reshape(*output.shape[:2], -1, output.size(3))
            return output

        outputs = {module: x.output for module, x in before.items()}
        with standing_in(outputs), watching([own], edit, len(skipped)):
            return self._run()
