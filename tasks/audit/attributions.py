"""Captum's maps, on the grid of the segments. Of a signed one, the positive part is kept."""

from collections import Counter

import torch
from torch import Tensor, nn
from torch.nn import functional

from ..core.errors import InputError
from .layout import Layout
from .model import Model

STEPS = 32  # of integrated gradients


@torch.no_grad()
def find_features(model: Model, pixels: Tensor) -> Layout:
    """The last module that gives a grid of features, and runs but once."""
    found, runs = [], Counter()

    def note(module: nn.Module, _: object, output: object) -> None:
        runs[module] += 1
        if isinstance(output, Tensor) and output.ndim == 4 and min(output.shape[2:]) > 1:
            found.append((module, output.shape))

    names = {module: name for name, module in model.module.named_modules()}
    hooks = [module.register_forward_hook(note) for module in names]
    model(pixels)
    for hook in hooks:
        hook.remove()
    height, width = pixels.shape[2:]
    for module, (*_, rows, columns) in found[::-1]:
        # One with its channels last would not have the picture's shape.
        if runs[module] == 1 and abs(rows * width - columns * height) < max(height, width):
            return Layout((rows, columns), (height, width), features=names[module])
    raise InputError(f"{model.name}: has neither attention that we can read, nor a feature grid.")


def without(pixels: Tensor, removed: Tensor, layout: Layout) -> Tensor:
    """Those segments, [examples, segments], take the mean colour of what is left.

    The whole picture's mean would still tell something of what was removed.
    """
    (height, width), (down, across) = pixels.shape[2:], layout.extent_hw
    cells = removed.view(-1, 1, *layout.grid).float()
    covered = functional.interpolate(cells, (down, across), mode="nearest-exact")
    covered = functional.pad(covered, (0, width - across, 0, height - down))
    left = 1 - covered * (covered < 1).flatten(1).any(1)[:, None, None, None]
    colour = (pixels * left).sum((2, 3), keepdim=True) / left.sum((2, 3), keepdim=True)
    return torch.where(covered > 0, colour, pixels)


def mean_colour(pixels: Tensor) -> Tensor:
    return pixels.mean((2, 3), keepdim=True).expand_as(pixels)


def attribute(name: str, model: Model, layout: Layout, pixels: Tensor, classes: Tensor) -> Tensor:
    """[examples, rows, columns]."""
    from captum import attr

    inputs, (height, width) = pixels.detach().requires_grad_(), layout.extent_hw
    if name == "grad-cam":
        method = attr.LayerGradCam(model, model.module.get_submodule(layout.features))
        return torch.as_tensor(method.attribute(inputs, classes)).detach()[:, 0].relu()
    if name == "occlusion":
        cell = pixels.size(1), height // layout.grid[0], width // layout.grid[1]
        found = attr.Occlusion(model).attribute(pixels, cell, cell, mean_colour(pixels), classes)
    else:
        found = attr.IntegratedGradients(model).attribute(
            inputs, mean_colour(pixels), classes, n_steps=STEPS, internal_batch_size=len(pixels)
        )
    by_pixel = found.detach().sum(1)[:, :height, :width]
    return functional.adaptive_avg_pool2d(by_pixel, layout.grid).relu()
