"""Which token is which cell of the picture, and which queries the answer is read from.

Both are found from gradients, so that class tokens, registers, shifted windows and any way of
pooling need no code of their own.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor
from torch.nn import functional

from .probe import Call, Probe, Unreadable

Grid = tuple[int, int]

AGREEING = 0.99  # of the pixels, which must lie in their own token's cell
LEADING = 2  # a model that reads more patches than that pools over them all


@dataclass(frozen=True)
class Layer:
    """Its tokens are its keys, counted on through the windows."""

    heads: int
    tokens: int
    cells: Tensor  # [rows, columns], the token of each
    query: Tensor  # [windows, queries], each one's share in what the answer reads

    @property
    def pools(self) -> bool:
        """Whether its queries are others than its tokens."""
        return self.query.numel() != self.tokens

    @cached_property
    def rows(self) -> Tensor:
        return self.query.any(0).nonzero()[:, 0]

    @cached_property
    def is_segment(self) -> Tensor:
        return self.to_tokens(self.query.new_ones(1, 1))

    def mix(self, queries: Tensor, weights: Tensor) -> Tensor:
        """[examples or 1, windows, rows] times a call's weights -> [examples, heads, tokens]."""
        mixed = queries[:, :, None, None] @ weights.unflatten(0, (-1, len(self.query)))
        return mixed[:, :, :, 0].transpose(1, 2).flatten(2)

    def read(self, call: Call) -> Tensor:
        """Each head's weights, [examples, heads, tokens]."""
        return self.mix(self.query[None, :, self.rows], call.weights(self.rows))

    def to_grid(self, weights: Tensor, grid: Grid) -> Tensor:
        """[..., tokens] -> [..., rows, columns], summed where its own cells are finer."""
        own = weights[..., self.cells]
        return own.unflatten(-1, (grid[1], -1)).sum(-1).unflatten(-2, (grid[0], -1)).sum(-2)

    def to_tokens(self, by_cell: Tensor) -> Tensor:
        """[..., rows, columns] -> [..., tokens]: its cell's value, or 0 for a token without one."""
        for axis in (-2, -1):
            by_cell = by_cell.repeat_interleave(self.cells.size(axis) // by_cell.size(axis), axis)
        tokens = by_cell.new_zeros(*by_cell.shape[:-2], self.tokens)
        tokens[..., self.cells] = by_cell
        return tokens

    def is_like(self, other: "Layer") -> bool:
        return self.tokens == other.tokens and torch.equal(self.cells, other.cells)


@dataclass(frozen=True)
class Layout:
    grid: Grid  # of the segments: the last layer's cells
    extent_hw: Grid  # the pixels that it covers, from the top left
    layers: tuple[Layer, ...] = ()
    features: str = ""  # without layers, the module whose output has that grid

    @property
    def heads(self) -> list[tuple[int, int]]:
        return [(n, head) for n, layer in enumerate(self.layers) for head in range(layer.heads)]


@torch.enable_grad()
def find_layout(model: Callable[[Tensor], Tensor], pixels: Tensor) -> Layout:
    """`pixels` is one input, [1, channels, height, width]."""
    noise, calls = _noise_like(pixels).requires_grad_(), []

    def keep_apart(_: int, call: Call) -> Tensor:
        """Each token attends to itself alone, and so depends on its own pixels alone."""
        calls.append(call)
        return call.values if call.values.shape == call.output.shape else call.output.detach()

    with Probe(keep_apart):
        model(noise)
    if not calls:
        raise Unreadable("it has no attention")
    layers, extents = [], set()
    for number, call in enumerate(calls):
        (windows, heads, keys, _), queries = call.values.shape, call.output.size(2)
        if queries != keys and number < len(calls) - 1:
            raise Unreadable(f"the queries of layer {number} are not its keys")
        cells, extent = _find_cells(_find_owners(call.values, noise), number)
        layers.append(Layer(heads, windows * keys, cells, noise.new_ones(windows, queries)))
        extents.add(extent)
    sides = torch.tensor([x.cells.shape for x in layers])
    if len(extents) > 1 or (sides[:-1] % sides[1:]).any():
        raise Unreadable("the cells of its layers do not nest")
    rows, columns = layers[-1].cells.shape
    return Layout((rows, columns), extents.pop(), _with_queries(layers, _find_read(model, noise)))


def _find_owners(values: Tensor, pixels: Tensor) -> Tensor:
    """Each pixel's token, or NaN. Weighing token t by t + 1 scales its pixels' gradient so."""
    tokens = (values * _noise_like(values)).sum((1, 3)).flatten()
    numbers = torch.arange(1, len(tokens) + 1).to(tokens)
    if not tokens.requires_grad:
        return torch.full_like(pixels[0, 0], torch.nan)
    plain, numbered = (
        torch.autograd.grad(tokens, pixels, x, retain_graph=True, materialize_grads=True)[0][0]
        for x in (torch.ones_like(numbers), numbers)
    )
    plain, numbered = plain.double(), numbered.double()
    return ((plain * numbered).sum(0) / plain.square().sum(0)).round() - 1


def _find_cells(owners: Tensor, number: int) -> tuple[Tensor, Grid]:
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


def _find_read(model: Callable[[Tensor], Tensor], pixels: Tensor) -> Tensor:
    """Whether the output depends on each query of the last layer; of none, if it is not pooled."""
    calls = []
    with Probe(lambda _, call: calls.append(call)):
        output = model(pixels)
    last = calls[-1].output
    [gradient] = torch.autograd.grad(output, last, _noise_like(output), materialize_grads=True)
    return gradient.abs().sum((1, 3)).flatten().gt(0) & (output.ndim == 2)


def _with_queries(layers: list[Layer], read: Tensor) -> tuple[Layer, ...]:
    """A layer with other tokens than the last, or under a learned query, is read at every patch."""
    last = layers[-1]
    if last.pools:
        query = read.float() if read.any() else last.query.flatten()
    else:
        patches = last.is_segment.bool()
        special, chosen = read & ~patches, read & patches
        if not read.any():
            special = ~patches & (patches.logical_not().cumsum(0) == 1)
        if chosen.sum() > LEADING or not (special | chosen).any():
            chosen = patches
        query = _shares(special.float()) + _shares(chosen.float())
    alike = [x is last or (not last.pools and x.is_like(last)) for x in layers]
    return tuple(
        replace(x, query=_shares(query if own else x.is_segment).view_as(x.query))
        for x, own in zip(layers, alike, strict=True)
    )


def _shares(weights: Tensor) -> Tensor:
    return functional.normalize(weights, p=1, dim=0)


def _noise_like(tensor: Tensor) -> Tensor:
    return torch.randn(tensor.shape, generator=torch.Generator().manual_seed(0)).to(tensor.device)
