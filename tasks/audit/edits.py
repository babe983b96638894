"""Run the model with some of its attention blocked."""

import copy
from collections import defaultdict
from contextlib import ExitStack
from typing import NamedTuple

import torch
from torch import Tensor, nn

from .batch import Batch, Run
from .layers import Layer
from .probe import Call, Probe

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
        layer.to_tokens(x).reshape(len(call.values), 1, 1, -1).to(call.values)
        for x in (torch.ones_like(blocked), 1 - blocked)
    )
    is_read = layer.query[..., layer.rows].expand(len(blocked), -1, -1).flatten(0, 1) > 0
    weights = call.weights(layer.rows) * is_segment
    left = (weights + FLOOR) * opening
    total = left.sum(-1, keepdim=True)
    moved = left / total * weights.sum(-1, keepdim=True)
    return torch.where((total > 0) & is_read[:, None, :, None], moved - weights, 0)


class Editor:
    """One batch, run again for each edit. The blocks before the edited layer are not."""

    @torch.no_grad()
    def __init__(self, network: nn.Module, run: Run, batch: Batch) -> None:
        self._run, self._layers = run, batch.layers
        probe, starts, runs = Probe(lambda *_: None), {}, defaultdict(list)

        def enter(module: nn.Module, _: object) -> None:
            starts[module] = probe.layers

        def leave(module: nn.Module, _: object, output: object) -> None:
            calls = range(starts[module], probe.layers)
            is_skippable = bool(calls and self._layers) and calls.stop <= self._layers[-1].number
            runs[module].append(_Block(calls, copy.deepcopy(output)) if is_skippable else None)

        with ExitStack() as hooks, probe:
            for module in network.modules():
                hooks.enter_context(module.register_forward_pre_hook(enter))
                hooks.enter_context(module.register_forward_hook(leave, prepend=True))
            self.output = run()
        self.blocks = {module: x[0] for module, x in runs.items() if len(x) == 1 and x[0]}

    @torch.no_grad()
    def blocking(self, blocked: Tensor, layer: int, head: int | None) -> Tensor:
        """The output with one head blocked, or with all of a layer's."""
        own = self._layers[layer]
        heads = slice(None) if head is None else slice(head, head + 1)
        before = {module: x for module, x in self.blocks.items() if x.calls.stop <= own.number}
        skipped = {number for block in before.values() for number in block.calls}

        def edit(number: int, call: Call) -> Tensor | None:
            if number != own.number - len(skipped):
                return None
            output = call.output.clone()
            output[:, heads, own.rows] += (
                shift(own, call, blocked)[:, heads] @ call.values[:, heads]
            )
            return output

        with ExitStack() as stand_ins, Probe(edit):
            for module, block in before.items():
                stand_ins.callback(setattr, module, "forward", module.forward)
                module.forward = lambda *_, given=block.output, **__: copy.deepcopy(given)
            return self._run()
