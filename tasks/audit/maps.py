"""Every head's weights, and the maps made from them, in one forward and one backward pass."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from .edits import shift
from .layout import Layer, Layout
from .model import Model
from .probe import EVERY_ROW, Call, Probe

OWN = ("last", "best-head")  # weights that the model applies
ATTENTION = ("last", "rollout", "value-norm", "grad-rollout", "best-head")
ATTRIBUTIONS = ("grad-cam", "integrated-gradients", "occlusion")
NEED_HEAD = ("grad-rollout", *ATTRIBUTIONS)


class Reading(NamedTuple):
    """Each has the examples first, and a map is [examples, rows, columns]."""

    output: Tensor
    classes: Tensor | None  # whose logit is the score
    maps: dict[str, Tensor]
    heads: Tensor  # [examples, heads, rows, columns], as shares of the weight on all tokens
    effects: Tensor | None  # [examples, heads], to first order


def classes_of(logits: Tensor, wanted: Tensor) -> Tensor:
    """The top class, where -1 is wanted."""
    return torch.where(wanted < 0, logits.argmax(1), wanted)


def read_attention(
    model: Model,
    layout: Layout,
    pixels: Tensor,
    names: Collection[str],
    wanted: Tensor | None = None,
    evidence: Tensor | None = None,
) -> Reading:
    """Gradients need the `wanted` classes, and the effects need the `evidence` too."""
    layers, grid, rows, calls = layout.layers, layout.grid, [], []
    backward = wanted is not None and (evidence is not None or bool({*names} & {*NEED_HEAD}))

    @torch.no_grad()
    def visit(number: int, call: Call) -> None:
        rows.append(layers[number].read(call))
        if backward or "rollout" in names or number == len(layers) - 1:
            calls.append(call)

    with torch.set_grad_enabled(backward), Probe(visit):
        output = model(pixels.detach().requires_grad_(backward))
    classes, gradients = None if wanted is None else classes_of(output, wanted), []
    if backward and classes is not None:
        ends = [*(x.output for x in calls), calls[-1].values]
        ones = torch.zeros_like(output).scatter(1, classes[:, None], 1)
        gradients = torch.autograd.grad(output, ends, ones, materialize_grads=True)
    with torch.no_grad():
        by_token = {"last": rows[-1].mean(1)}
        if "value-norm" in names:
            norms = _by_token(layers[-1], calls[-1].values).norm(dim=-1)
            by_token["value-norm"] = (rows[-1] * norms).mean(1)
        if "grad-cam" in names:
            values, slopes = (_by_token(layers[-1], x) for x in (calls[-1].values, gradients[-1]))
            slopes = slopes[:, :, layers[-1].cells.flatten()].mean(2, keepdim=True)
            by_token["grad-cam"] = (values * slopes).sum((1, 3)).relu()
        maps = {name: layers[-1].to_grid(x, grid) for name, x in by_token.items()}
        if {"rollout", "grad-rollout"} & {*names}:
            flows = _roll(layers, calls, gradients if "grad-rollout" in names else ())
            maps |= {name: layers[0].to_grid(x, grid) for name, x in flows.items()}
        effects = None
        if gradients and evidence is not None:
            parts = zip(layers, calls, gradients, strict=False)
            effects = torch.cat([_effects(*x, evidence) for x in parts], 1)
        heads = torch.cat([x.to_grid(row, grid) for x, row in zip(layers, rows, strict=True)], 1)
    return Reading(output.detach(), classes, maps, heads, effects)


def _by_token(layer: Layer, values: Tensor) -> Tensor:
    """[examples × windows, heads, keys, channels] -> [examples, heads, tokens, channels]."""
    return values.unflatten(0, (-1, len(layer.query))).transpose(1, 2).flatten(2, 3)


def _roll(
    layers: Sequence[Layer], calls: Sequence[Call], gradients: Sequence[Tensor]
) -> dict[str, Tensor]:
    """One row times each layer's matrix, from the last layer down to the first one's tokens.

    rollout:       r <- r (A + I) / 2              Abnar and Zuidema, 2020
    grad-rollout:  r <- r (relu(A ∂s/∂A) + I)      Chefer et al., 2021
    The second leaves out the path through no layer, which would flood a mean of the patches.
    """
    above = layers[-1]
    rolled = direct = above.query.flatten()[None]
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
    return layer.mix(row.unflatten(1, layer.query.shape), matrices).mean(1)


def _carry(row: Tensor, source: Layer, target: Layer) -> Tensor:
    """To the tokens of a layer whose windows are shifted, or whose cells are finer."""
    return target.to_tokens(row[:, source.cells]) * source.cells.numel() / target.cells.numel()


def _effects(layer: Layer, call: Call, gradient: Tensor, evidence: Tensor) -> Tensor:
    falls = -(shift(layer, call, evidence) * gradient[:, :, layer.rows]).sum((2, 3))
    return falls.unflatten(0, (len(evidence), -1)).sum(1)
