"""Run the model with its attention blocked, or with segments taken out of the picture."""

import torch
from torch import Tensor
from torch.nn import functional

from .layout import Layer, Layout
from .model import Model
from .probe import Call, Probe

FLOOR = 1e-30  # so that weight is spread evenly where none is left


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


@torch.no_grad()
def with_blocked(
    model: Model, layout: Layout, pixels: Tensor, blocked: Tensor, layer: int, head: int | None
) -> Tensor:
    """The output with one head blocked, or with all of a layer's."""
    own, heads = layout.layers[layer], slice(None) if head is None else slice(head, head + 1)

    def edit(number: int, call: Call) -> Tensor | None:
        if number != layer:
            return None
        output = call.output.clone()
        output[:, heads, own.rows] += shift(own, call, blocked)[:, heads]
        return output

    with Probe(edit):
        return model(pixels)


def without(pixels: Tensor, removed: Tensor, layout: Layout) -> Tensor:
    """Those cells, [examples, rows, columns], take their picture's mean colour."""
    (height, width), (down, across) = pixels.shape[2:], layout.extent_hw
    covered = functional.interpolate(removed[:, None].float(), (down, across), mode="nearest-exact")
    covered = functional.pad(covered, (0, width - across, 0, height - down))
    return torch.where(covered > 0, mean_colour(pixels), pixels)


def mean_colour(pixels: Tensor) -> Tensor:
    return pixels.mean((2, 3), keepdim=True).expand_as(pixels)
