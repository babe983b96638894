"""Find, by running a network once, the place where it last weighs the cells of a picture."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from ..shared.probe import Call, Probe


class NoGrid(ValueError):
    """The network has neither attention over a square of patches nor a square grid of features."""


@dataclass(frozen=True, kw_only=True)
class Anatomy:
    side: int  # of the grid, in cells
    before: tuple[str, ...]  # the outermost modules that have finished by then
    rows: tuple[int, ...] = ()  # with attention, the last layer's queries that the answer reads
    features: str = ""  # without it, the module that gives the last grid of features


@contextmanager
def watching(
    network: nn.Module, names: Iterable[str], see: Callable[[str, Any], None]
) -> Iterator[None]:
    """Hand the name and the output of each of these modules to `see`."""

    def hook(name: str, _module: nn.Module, _inputs: Any, output: Any) -> None:
        see(name, output)

    with ExitStack() as hooks:
        for name in names:
            hooks.enter_context(
                network.get_submodule(name).register_forward_hook(partial(hook, name))
            )
        yield


@torch.enable_grad()
def find_anatomy(network: nn.Module, run: Callable[[Tensor], Tensor], size: int) -> Anatomy:
    """`run` takes pixels [1, 3, size, size] through the network, and gives the logits."""
    random = torch.Generator().manual_seed(0)
    finished: list[str] = []
    grids: list[tuple[str, int]] = []
    calls: list[tuple[Call, int]] = []  # each with the number of modules that had finished

    def see(name: str, output: Any) -> None:
        finished.append(name)
        shape = output.shape if isinstance(output, Tensor) else ()
        if len(shape) == 4 and 1 < shape[2] == shape[3] < size:
            grids.append((name, shape[2]))

    names = [name for name, _ in network.named_modules() if name]
    with watching(network, names, see), Probe(lambda _, x: calls.append((x, len(finished)))):
        logits = run(torch.randn(1, 3, size, size, generator=random).requires_grad_())
    once = {name for name, count in Counter(finished).items() if count == 1}
    if calls and len(calls[-1][0].values) == 1:  # with more, it attends within windows
        last, count = calls[-1]
        direction = torch.randn(logits.shape, generator=random)
        [gradient] = torch.autograd.grad(logits, last.output, direction, materialize_grads=True)
        is_read = gradient.abs().sum((0, 1, 3)) > 0
        rows = (is_read if is_read.any() else ~is_read).nonzero()[:, 0].tolist()
        if (side := math.isqrt(last.values.size(2))) > 1:
            # The probe must see the softmax run, and that may be a module too.
            weighted = {x for x in once if [*network.get_submodule(x).parameters()]}
            return Anatomy(side=side, before=_outermost(finished[:count], weighted), rows=(*rows,))
    if not (grids := [x for x in grids if x[0] in once]):
        raise NoGrid("it has neither attention over its patches nor a grid of features")
    name, side = grids[-1]
    before = _outermost(finished[: finished.index(name) + 1], once)
    return Anatomy(side=side, before=before, features=name)


def _outermost(finished: list[str], among: set[str]) -> tuple[str, ...]:
    names = [name for name in finished if name in among]
    return tuple(x for x in names if not any(x.startswith(f"{parent}.") for parent in names))
