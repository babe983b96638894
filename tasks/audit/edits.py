"""Run the model with its attention blocked, or with segments taken out of the picture."""

import copy
from collections import defaultdict
from contextlib import ExitStack
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from .layout import Layer, Layout
from .model import Model
from .probe import Call, Probe

FLOOR = 1e-30  # so that weight is spread evenly where none is left


class _Block(NamedTuple):
    layers: range  # of attention, that ran inside it
    output: object


def shift(layer: Layer, call: Call, blocked: Tensor) -> Tensor:
    """How the output of the rows that are read changes, [batch, heads, rows, channels].

    `blocked` is the share of each cell, [examples, rows, columns]. Its weight moves to the other
    segments, in proportion. Tokens that are no segments keep theirs.
    """
    is_segment, opening = (
        layer.to_tokens(x).reshape(len(call.values), 1, 1, -1)
        for x in (torch.ones_like(blocked), 1 - blocked)
    )
    weights = call.weights(layer.rows) * is_segment
    left = (weights + FLOOR) * opening
    total = left.sum(-1, keepdim=True)
    moved = left / total * weights.sum(-1, keepdim=True)
    return torch.where(total > 0, moved - weights, 0) @ call.values


class Editor:
    """One batch, run again for each edit. The blocks before the edited layer are not."""

    @torch.no_grad()
    def __init__(self, model: Model, layout: Layout, pixels: Tensor) -> None:
        self._model, self._layout, self._pixels = model, layout, pixels
        probe, starts, runs = Probe(lambda *_: None), {}, defaultdict(list)

        def enter(module: nn.Module, _: object) -> None:
            starts[module] = probe.layers

        def leave(module: nn.Module, _: object, output: object) -> None:
            layers = range(starts[module], probe.layers)
            runs[module].append(_Block(layers, copy.deepcopy(output) if layers else None))

        with ExitStack() as hooks, probe:
            for module in model.module.modules():
                hooks.enter_context(module.register_forward_pre_hook(enter))
                hooks.enter_context(module.register_forward_hook(leave, prepend=True))
            self.output = model(pixels)
        self.blocks = {module: x[0] for module, x in runs.items() if len(x) == 1 and x[0].layers}

    @torch.no_grad()
    def blocking(self, blocked: Tensor, layer: int, head: int | None) -> Tensor:
        """The output with one head blocked, or with all of a layer's."""
        own = self._layout.layers[layer]
        heads = slice(None) if head is None else slice(head, head + 1)
        before = {module: x for module, x in self.blocks.items() if x.layers.stop <= layer}
        skipped = {number for block in before.values() for number in block.layers}

        def edit(number: int, call: Call) -> Tensor | None:
            if number != layer - len(skipped):
                return None
            output = call.output.clone()
            output[:, heads, own.rows] += shift(own, call, blocked)[:, heads]
            return output

        with ExitStack() as stand_ins, Probe(edit):
            for module, block in before.items():
                stand_ins.callback(setattr, module, "forward", module.forward)
                module.forward = lambda *_, given=block.output, **__: copy.deepcopy(given)
            return self._model(self._pixels)


def without(pixels: Tensor, removed: Tensor, layout: Layout) -> Tensor:
    """Those cells, [examples, rows, columns], take their picture's mean colour."""
    (height, width), (down, across) = pixels.shape[2:], layout.extent_hw
    covered = functional.interpolate(removed[:, None].float(), (down, across), mode="nearest-exact")
    covered = functional.pad(covered, (0, width - across, 0, height - down))
    return torch.where(covered > 0, mean_colour(pixels), pixels)


def mean_colour(pixels: Tensor) -> Tensor:
    return pixels.mean((2, 3), keepdim=True).expand_as(pixels)
