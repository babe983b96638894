"""The maps that are made from a model's attention."""

from collections.abc import Callable, Collection

import torch
from torch import Tensor

from ..layers import Layer
from ..trace import Trace
from .call import MapCall
from .registry import Need, register_map


def _always(_: Collection[Need]) -> bool:
    return True


@register_map(
    "last", needs=[Need.ATTENTION], is_default=_always, applied_by=lambda x, _: (x[-1][0], None)
)
def last_layer(call: MapCall) -> Tensor:
    """The last layer's attention, averaged over its heads."""
    trace = call.attention()
    return trace.layers[-1].to_segments(trace.rows[-1].mean(1))


@register_map("rollout", needs=[Need.ATTENTION, Need.CHAIN], is_default=_always)
def rollout(call: MapCall) -> Tensor:
    """Attention traced back through all layers and skip connections (Abnar and Zuidema 2020).

    r <- r (A + I) / 2
    """
    trace = call.attention(every_call=True)

    def through(index: int, rows: Tensor) -> Tensor:
        step = _times(rows[0], layer := trace.layers[index], trace.weights(index))
        return (step if layer.pools else (rows[0] + step) / 2)[None]

    return _roll(trace, trace.layers[-1].query.flatten(1)[None], through)


@register_map("value-norm", needs=[Need.ATTENTION], is_default=lambda x: Need.CHAIN not in x)
def value_norm(call: MapCall) -> Tensor:
    """The last layer's attention, scaled by the norms of its values (Kobayashi et al. 2020)."""
    trace = call.attention()
    norms = by_token(last := trace.layers[-1], trace.calls[-1].values.detach()).norm(dim=-1)
    return last.to_segments((trace.rows[-1] * norms).mean(1))


@register_map(
    "grad-rollout",
    needs=[Need.ATTENTION, Need.CHAIN, Need.ANSWER, Need.BACKWARD],
    is_default=_always,
)
def gradient_rollout(call: MapCall) -> Tensor:
    """Attention traced through all layers, weighted by the answer's gradient (Chefer et al. 2021).

    r <- r (relu(A ∂s/∂A) + I). We leave out the path through no layer, which would flood a mean of
    the patches. So there are two rows: what has passed through some layer, and what has not.
    """
    trace = call.attention(every_call=True, with_gradients=True)

    def through(index: int, rows: Tensor) -> Tensor:
        layer, values = trace.layers[index], trace.calls[index].values
        slopes = (trace.gradients[index] @ values.mT).mul_(trace.weights(index)).relu_()
        step = _times(rows[0] + rows[1], layer, slopes)
        rows = step.new_zeros(2, 1, 1) if layer.pools else rows
        return torch.stack([rows[0] + step, rows[1].expand_as(step)])

    query = trace.layers[-1].query.flatten(1)
    return _roll(trace, torch.stack([torch.zeros_like(query), query]), through)


@register_map(
    "best-head",
    needs=[Need.ATTENTION, Need.BEST_HEAD],
    is_default=_always,
    applied_by=lambda heads, best: heads[best],
)
def best_head(call: MapCall) -> Tensor:
    """The head with most mass on a random half of the examples, scored on the other half."""
    return call.attention().heads[:, call.best_head]


@register_map("all-heads", needs=[Need.ATTENTION])
def all_heads(call: MapCall) -> Tensor:
    """The mean of all the heads of all the layers."""
    return call.attention().heads.mean(1)


def by_token(layer: Layer, values: Tensor) -> Tensor:
    """[examples × windows, heads, keys, channels] -> [examples, heads, tokens, channels]."""
    return values.unflatten(0, (-1, layer.windows)).transpose(1, 2).flatten(2, 3)


@torch.no_grad()
def _roll(trace: Trace, rows: Tensor, through: Callable[[int, Tensor], Tensor]) -> Tensor:
    """Take `rows`, [kinds, examples or 1, tokens], down the layers. The first kind is the map."""
    above = trace.layers[-1]
    for index, layer in [*enumerate(trace.layers)][::-1]:
        if not layer.is_like(above):
            rows = torch.stack([_carry(x, above, layer) for x in rows])
        rows, above = through(index, rows), layer
    return trace.layers[0].to_segments(rows[0])


def _times(row: Tensor, layer: Layer, matrices: Tensor) -> Tensor:
    return layer.mix(row.unflatten(1, (layer.windows, -1)), matrices).mean(1)


def _carry(row: Tensor, source: Layer, target: Layer) -> Tensor:
    """Move a row to the tokens of a layer whose windows are shifted, or whose cells are finer."""
    assert source.cells is not None
    assert target.cells is not None
    finer = [x // y for x, y in zip(target.cells.shape, source.cells.shape, strict=True)]
    carried = row.new_zeros(len(row), target.segments.size(1))
    carried[:, target.cells] = row[:, source.cells].kron(row.new_ones(finer) / finer[0] / finer[1])
    return carried
