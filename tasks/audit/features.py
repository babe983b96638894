"""Find the layer at which Grad-CAM is taken: the last grid of features that all else comes from."""

import math
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import product
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

from ...models.shared.probe import Unreadable
from ..core.errors import InputError, near_miss
from .model import noise_like

MOST_SPECIAL = 8  # tokens that are no cells, such as a class token and registers


@dataclass(frozen=True)
class Features:
    """A module whose output is a grid of cells, and how that output is laid out."""

    layer: str
    grid: tuple[int, int]
    form: Literal["channels first", "channels last", "tokens"]
    first: int = 0  # the token of the top left cell

    def cells(self, output: Tensor) -> Tensor:
        """Rearrange the module's output as [examples, cells, channels]."""
        if self.form == "tokens":
            return output[:, self.first : self.first + math.prod(self.grid)]
        return output.flatten(2).mT if self.form == "channels first" else output.flatten(1, 2)


@torch.enable_grad()
def find_features(
    network: nn.Module, run: Callable[[Tensor], Tensor], pixels: Tensor, layer: str | None = None
) -> Features:
    """`pixels` is one input, and `layer` is the user's own choice of a module."""
    if isinstance(network, torch.jit.ScriptModule):
        raise Unreadable("TorchScript hides its layers")
    names = [name for name, _ in network.named_modules() if name]
    if layer is not None and layer not in names:
        raise InputError(f"--layer: the model has no module {layer}. {near_miss(layer, names)}")
    pixels = noise_like(pixels).requires_grad_()
    logits, outputs = _keep_outputs(network, lambda: run(pixels))
    # A grid in the first third is the stem's, and says nothing of what the later layers do.
    late = [*outputs.items()][(len(outputs) - 1) // 3 :][::-1]
    for name, output in [x for x in outputs.items() if x[0] == layer] if layer else late:
        readings = [*_readings(name, output, pixels)]
        if not readings or (not layer and _is_bypassed(output, logits, pixels)):
            continue
        [slopes] = torch.autograd.grad(
            logits, output, noise_like(logits), retain_graph=True, materialize_grads=True
        )
        if not (readings := [x for x in readings if _is_read(x, slopes)]):
            continue
        # Tokens may come in any order, which only a user who names the layer can vouch for.
        is_plain = len(readings) == 1 and (layer or readings[0].form != "tokens")
        for reading in readings:
            if is_plain or _lies_on_the_picture(reading, output, pixels):
                return reading
        if not layer:
            raise Unreadable(
                f"the cells of {name} do not show where they lie. --layer names a layer"
            )
    if layer:
        shape = f"the shape {[*outputs[layer].shape[1:]]}" if layer in outputs else "no one tensor"
        raise InputError(
            f"--layer: {layer} gives {shape}, which is no grid of the picture's cells that the "
            "answer depends on."
        )
    raise Unreadable("no late layer has all its features in one grid. --layer names one")


def _keep_outputs(
    network: nn.Module, run: Callable[[], Tensor]
) -> tuple[Tensor, dict[str, Tensor]]:
    """Also give the output of each module that runs once, in the order in which they end."""
    names, outputs, runs = {x: name for name, x in network.named_modules() if name}, {}, Counter()

    def keep(module: nn.Module, _: object, output: object) -> Tensor | None:
        runs[names[module]] += 1
        if not (isinstance(output, Tensor) and output.requires_grad):
            return None
        outputs[names[module]] = output
        return output.clone()  # the next module may work in place

    with ExitStack() as hooks:
        for module in names:
            hooks.enter_context(module.register_forward_hook(keep))
        return run(), {name: x for name, x in outputs.items() if runs[name] == 1}


def _readings(name: str, output: Tensor, pixels: Tensor) -> Iterator[Features]:
    """Give each way to read the output as a grid that has the picture's shape."""
    height, width = pixels.shape[2:]

    def fits(rows: int, columns: int) -> bool:
        is_alike = abs(rows * width - columns * height) < max(height, width)
        return is_alike and 1 < rows <= height and 1 < columns <= width

    if len(output.shape) == 4 and len(output) == 1:
        _, first, second, third = output.shape
        if fits(second, third):
            yield Features(name, (second, third), "channels first")
        if fits(first, second):
            yield Features(name, (first, second), "channels last")
    if len(output.shape) == 3 and len(output) == 1:
        for special in range(min(MOST_SPECIAL + 1, output.size(1))):
            count = output.size(1) - special
            rows = max(1, round(math.sqrt(count * height / width)))
            if count % rows == 0 and fits(rows, count // rows):
                yield from (
                    Features(name, (rows, count // rows), "tokens", x) for x in {special, 0}
                )
                return


def _is_read(features: Features, slopes: Tensor) -> bool:
    """A class token or two, which a wrong reading takes for cells, do not count."""
    return int(features.cells(slopes).any(2).sum()) > 2 * (features.form == "tokens")


def _is_bypassed(output: Tensor, logits: Tensor, pixels: Tensor) -> bool:
    """Say whether the pixels reach the logits by another way, as they do round a residual block."""
    waiting, seen = [logits.grad_fn], {output.grad_fn, None}
    while waiting:
        if (node := waiting.pop()) not in seen and node:
            if getattr(node, "variable", None) is pixels:
                return True
            seen.add(node)
            waiting += [x for x, _ in node.next_functions]
    return False


def _lies_on_the_picture(features: Features, output: Tensor, pixels: Tensor) -> bool:
    """Say whether each corner's cell depends most on the pixels in or near that corner."""
    (rows, columns), cells = features.grid, features.cells(output)[0]
    for row, column in product((0, rows - 1), (0, columns - 1)):
        cell = cells[row * columns + column]
        [slopes] = torch.autograd.grad(cell, pixels, noise_like(cell), retain_graph=True)
        energy = functional.adaptive_avg_pool2d(slopes.square().sum(1), features.grid)
        down, across = divmod(int(energy.argmax()), columns)
        if not energy.any() or abs(down - row) > rows // 3 or abs(across - column) > columns // 3:
            return False
    return True
