"""Every head's weights, and the maps made from them, in one forward and one backward pass."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from .batch import Answer, Batch, Run
from .edits import sum_values
from .layers import Layer
from .probe import EVERY_ROW, Call, Probe
from .settings import ROLLED


class Reading(NamedTuple):
    """Each has the examples first, and a map is [examples, segments]."""

    output: Tensor
    answer: Answer | None  # with the model's own choices filled in
    maps: dict[str, Tensor]
    heads: Tensor  # [examples, heads, segments], as shares of the weight on all tokens
    values: list[Tensor]  # each layer's `sum_values`


def read_attention(run: Run, batch: Batch, names: Collection[str] = ()) -> Reading:
    layers, rows, sums, calls = batch.layers, [], [], []
    by_number, rolls = {x.number: x for x in layers}, bool({*ROLLED} & {*names})
    with_gradients = bool({"grad-rollout", "grad-cam"} & {*names})
    backward = bool(layers) and batch.answer is not None and with_gradients

    @torch.no_grad()
    def visit(number: int, call: Call) -> None:
        if layer := by_number.get(number):
            rows.append(layer.read(call))
            sums.append(sum_values(layer, call, batch.evidence))
            if backward:
                call.output.requires_grad_()
            if backward or rolls or layer is layers[-1]:
                calls.append(call)

    with torch.set_grad_enabled(backward):
        with Probe(visit):
            output = run()
        answer, gradients = batch.answer and batch.answer.settled(output), []
        if backward and answer:
            ends = [*(x.output for x in calls), *[calls[-1].values] * ("grad-cam" in names)]
            score = answer.score(output).sum()
            gradients = torch.autograd.grad(score, ends, materialize_grads=True)
    if not layers:
        return Reading(output, answer, {}, batch.evidence[:, None][:, :0], [])
    with torch.no_grad():
        last, by_token = layers[-1], {"last": rows[-1].mean(1)}
        if "value-norm" in names:
            norms = _by_token(last, calls[-1].values).norm(dim=-1)
            by_token["value-norm"] = (rows[-1] * norms).mean(1)
        if "grad-cam" in names:
            values, slopes = (_by_token(last, x) for x in (calls[-1].values, gradients[-1]))
            slopes = slopes[:, :, last.segments[0] >= 0].mean(2, keepdim=True)
            by_token["grad-cam"] = (values * slopes).sum((1, 3)).relu()
        maps = {name: last.to_segments(x) for name, x in by_token.items()}
        if rolls:
            flows = _roll(layers, calls, gradients if "grad-rollout" in names else ())
            maps |= {name: layers[0].to_segments(x) for name, x in flows.items()}
        heads = torch.cat([x.to_segments(row) for x, row in zip(layers, rows, strict=True)], 1)
    return Reading(output.detach(), answer, maps, heads, sums)


def _by_token(layer: Layer, values: Tensor) -> Tensor:
    """[examples × windows, heads, keys, channels] -> [examples, heads, tokens, channels]."""
    return values.unflatten(0, (-1, layer.windows)).transpose(1, 2).flatten(2, 3)


def _roll(
    layers: Sequence[Layer], calls: Sequence[Call], gradients: Sequence[Tensor]
) -> dict[str, Tensor]:
    """One row times each layer's matrix, from the last layer down to the first one's tokens.

    rollout:       r <- r (A + I) / 2              Abnar and Zuidema, 2020
    grad-rollout:  r <- r (relu(A ∂s/∂A) + I)      Chefer et al., 2021
    The second leaves out the path through no layer, which would flood a mean of the patches.
    """
    above = layers[-1]
    rolled = direct = above.query.flatten(1)
    relevant = torch.zeros_like(direct)
    for number, layer in [*enumerate(layers)][::-1]:
        if not layer.is_like(above):
            rolled, direct, relevant = (_carry(x, above, layer) for x in (rolled, direct, relevant))
        call, above, skip = calls[number], layer, not layer.pools
        weights = call.weights(EVERY_ROW)
        step = _times(rolled, layer, weights)
        rolled = (rolled + step) / 2 if skip else step
        if gradients:
            slopes = (gradients[number] @ call.values.mT).mul_(weights).relu_()
            step = _times(direct + relevant, layer, slopes)
            relevant, direct = (relevant + step, direct) if skip else (step, torch.zeros_like(step))
        elif not skip:
            relevant = direct = torch.zeros_like(step)
    return {"rollout": rolled} | ({"grad-rollout": relevant} if gradients else {})


def _times(row: Tensor, layer: Layer, matrices: Tensor) -> Tensor:
    return layer.mix(row.unflatten(1, (layer.windows, -1)), matrices).mean(1)


def _carry(row: Tensor, source: Layer, target: Layer) -> Tensor:
    """To the tokens of a layer whose windows are shifted, or whose cells are finer."""
    assert source.cells is not None
    assert target.cells is not None
    finer = [x // y for x, y in zip(target.cells.shape, source.cells.shape, strict=True)]
    carried = row.new_zeros(len(row), target.segments.size(1))
    carried[:, target.cells] = row[:, source.cells].kron(row.new_ones(finer) / finer[0] / finer[1])
    return carried
