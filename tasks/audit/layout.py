"""Which token is which cell of the picture, and which queries the answer is read from.

Both are found from gradients, so that class tokens, registers, shifted windows and any way of
pooling need no code of their own.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.nn import functional

from ...models.shared.probe import Call, Probe, Unreadable
from .features import Features
from .layers import FoundLayer, Layer, watching
from .model import noise_like

Grid = tuple[int, int]

AGREEING = 0.99  # of the pixels, which must lie in their own token's cell
LEADING = 2  # a model that reads more patches than that pools over them all


@dataclass(frozen=True)
class Layout:
    grid: Grid  # of the segments: the last layer's cells
    extent_hw: Grid  # the pixels that it covers, from the top left
    layers: tuple[Layer, ...] = ()
    features: Features | None = None  # where Grad-CAM is taken, if not on the last attention


ONE_CELL = Layout((1, 1), (1, 1))  # until the real one is known


@torch.enable_grad()
def find_layout(model: Callable[[Tensor], Tensor], pixels: Tensor) -> Layout:
    """`pixels` is one input, [1, channels, height, width]."""
    noise = noise_like(pixels).requires_grad_()
    if not (calls := calls_kept_apart(lambda: model(noise))):
        raise Unreadable("it has no attention")
    if pooling := [n for n, x in enumerate(calls[:-1]) if x.values.size(2) != x.output.size(2)]:
        raise Unreadable(f"the queries of layer {pooling[0]} are not its keys")
    grids, extents = zip(*(find_cells(x, noise, n) for n, x in enumerate(calls)), strict=True)
    sides = torch.tensor([x.shape for x in grids])
    if len({*extents}) > 1 or (sides[:-1] % sides[1:]).any():
        raise Unreadable("the cells of its layers do not nest")
    grid = grids[-1].size(0), grids[-1].size(1)
    layers = [_layer(n, x, grids[n], grid) for n, x in enumerate(calls)]
    read = find_read(lambda: model(noise), layers[-1])
    return Layout(grid, extents[0], _with_queries(layers, read))


@torch.enable_grad()
def find_cross_layout(
    model: Callable[[Tensor], Tensor], pixels: Tensor, layers: Sequence[FoundLayer], query: Tensor
) -> Layout:
    """Lay out those layers, in which a decoder attends to the picture with the rows of `query`."""
    if not layers:
        raise Unreadable("it has no cross-attention that we can read")
    noise = noise_like(pixels).requires_grad_()
    call = calls_kept_apart(lambda: model(noise))[layers[0].call].with_heads(layers[0].heads)
    cells, extent = find_cells(call, noise, layers[0].number)
    first = _layer(0, call, cells, grid := (cells.size(0), cells.size(1)))
    return Layout(
        grid,
        extent,
        tuple(replace(first, **x._asdict(), query=query.view(1, 1, -1)) for x in layers),
    )


def calls_kept_apart(run: Callable[[], Tensor]) -> list[Call]:
    """Each token attends to itself alone, and so depends on its own pixels alone."""
    calls = []

    def keep_apart(_: int, call: Call) -> Tensor:
        calls.append(call)
        return call.values if call.values.shape == call.output.shape else call.output.detach()

    with Probe(keep_apart):
        run()
    return calls


def _layer(number: int, call: Call, cells: Tensor, grid: Grid) -> Layer:
    windows, heads, keys, _ = call.values.shape
    down, across = (
        torch.arange(x).to(cells) * y // x for x, y in zip(cells.shape, grid, strict=True)
    )
    segments = cells.new_full([1, windows * keys], -1)
    segments[0, cells] = down[:, None] * grid[1] + across
    return Layer(
        number=number,
        call=number,
        heads=heads,
        segments=segments,
        count=grid[0] * grid[1],
        query=torch.ones(1, windows, call.output.size(2), device=cells.device),
        cells=cells,
    )


def _find_owners(values: Tensor, pixels: Tensor, copy: int) -> Tensor:
    """Each pixel's token, or NaN. Weighing a token by a number scales its pixels' gradient so.

    A half type scales exactly only by powers of two, so there each pass gives one octal digit.
    """
    tokens = (values.float() * noise_like(values).float()).sum((1, 3)).flatten()
    if not tokens.requires_grad:
        return torch.full_like(pixels[0, 0], torch.nan)

    def slopes(weights: Tensor) -> Tensor:
        options = {"retain_graph": True, "materialize_grads": True}
        return torch.autograd.grad(tokens, pixels, weights.to(tokens), **options)[0][copy].double()

    def scale(weights: Tensor) -> Tensor:
        return (plain * slopes(weights)).sum(0) / plain.square().sum(0)

    numbers, plain = torch.arange(len(tokens)), slopes(torch.ones(len(tokens)))
    if values.dtype.itemsize > 2:
        return scale(numbers + 1).round() - 1
    places = (8**x for x in range(len(f"{len(tokens):o}")))
    return torch.stack([x * scale(2 ** (numbers // x % 8)).log2().round() for x in places]).sum(0)


def find_cells(call: Call, pixels: Tensor, number: int, copy: int = 0) -> tuple[Tensor, Grid]:
    """Find the token of each cell, and the pixels that they cover, in a call that was kept apart.

    `pixels` has the picture once, or else each copy of it that the model is given.
    """
    owners = _find_owners(call.values, pixels, copy)
    fault = Unreadable(f"the tokens of layer {number} are not each one patch of the picture")
    seen = owners.isfinite()
    if not seen.any():
        raise fault
    _, token = owners[seen].unique(return_inverse=True)
    sides = []
    for places in seen.nonzero().T:
        first, last = (
            places.new_zeros(int(token.max()) + 1).scatter_reduce(
                0, token, places, end, include_self=False
            )
            for end in ("amin", "amax")
        )
        sides.append(int((last - first).median()) + 1)
    (height, width), (down, across) = owners.shape, sides
    patches = owners.unfold(0, down, down).unfold(1, across, across).flatten(2)
    cells = patches.nanmedian(-1).values
    agreeing = (patches == cells[..., None]).sum() / seen.sum()
    if cells.isnan().any() or len(cells.unique()) < cells.numel() or agreeing < AGREEING:
        raise fault
    return cells.long(), (height - height % down, width - width % across)


@torch.enable_grad()
def find_read(run: Callable[[], Tensor], layer: Layer) -> Tensor:
    """Say which of a layer's queries the output depends on. One that is not pooled reads none."""
    outputs = []
    with watching([layer], lambda _, call: outputs.append(call.output.requires_grad_())):
        output = run()
    [last] = outputs
    if not output.requires_grad:
        return last.new_zeros(last.size(0) * last.size(2), dtype=torch.bool)
    [gradient] = torch.autograd.grad(output, last, noise_like(output), materialize_grads=True)
    return gradient.abs().sum((1, 3)).flatten().gt(0) & (output.ndim == 2)


def _with_queries(layers: list[Layer], read: Tensor) -> tuple[Layer, ...]:
    """A layer with other tokens than the last, or under a learned query, is read at every patch."""
    last = layers[-1]
    if last.pools:
        query = read.float() if read.any() else last.query.flatten()
    else:
        patches = last.segments[0] >= 0
        special, chosen = read & ~patches, read & patches
        if not read.any():
            special = ~patches & (patches.logical_not().cumsum(0) == 1)
        if chosen.sum() > LEADING or not (special | chosen).any():
            chosen = patches
        query = _shares(special.float()) + _shares(chosen.float())
    alike = [x is last or (not last.pools and x.is_like(last)) for x in layers]
    return tuple(
        replace(x, query=_shares(query if own else (x.segments[0] >= 0).float()).view_as(x.query))
        for x, own in zip(layers, alike, strict=True)
    )


def _shares(weights: Tensor) -> Tensor:
    return functional.normalize(weights, p=1, dim=0)
