"""Mechanisms turn scores [..., segments] into attention that sums to 1 over segments.

`valid` has the shape of the scores and is False on padding, which gets zero weight. A row that is
all padding gets all zeros. Half precision is raised to float32, and a NaN stays a NaN.
"""

from collections.abc import Callable

import torch
from torch import Tensor

Mechanism = Callable[[Tensor, Tensor | None], Tensor]


def softmax(scores: Tensor, valid: Tensor | None = None) -> Tensor:
    """α = exp(z) / Σ exp(z)."""
    return _drop_padding(_sink_padding(scores, valid).softmax(-1), valid)


def sparsemax(scores: Tensor, valid: Tensor | None = None) -> Tensor:
    """The Euclidean projection of z onto the simplex (Martins and Astudillo, 2016)."""
    scores = _sink_padding(scores, valid)
    # A score 1 or more below the top gets no weight, so the clamp only keeps the sums finite.
    scores = (scores - scores.detach().amax(-1, keepdim=True)).clamp(min=-2)
    with torch.no_grad():
        ranked = scores.sort(-1, descending=True).values
        rank = torch.arange(1, scores.shape[-1] + 1, device=scores.device)
        support = scores > ((ranked.cumsum(-1) - 1) / rank).amax(-1, keepdim=True)
    threshold = ((scores * support).sum(-1, keepdim=True) - 1) / support.sum(-1, keepdim=True)
    return _drop_padding((scores - threshold).clamp(min=0), valid)


def entmax15(scores: Tensor, valid: Tensor | None = None) -> Tensor:
    """α = max(z/2 − τ, 0)², between softmax and sparsemax (Peters, Niculae and Martins, 2019)."""
    halves = _sink_padding(scores, valid) / 2
    halves = (halves - halves.detach().amax(-1, keepdim=True)).clamp(min=-2)
    with torch.no_grad():
        ranked = halves.sort(-1, descending=True).values
        rank = torch.arange(1, halves.shape[-1] + 1, device=halves.device)
        # What the weights would sum to with τ at each score. Those above the true τ give under 1.
        totals = ranked.square().cumsum(-1) - 2 * ranked * ranked.cumsum(-1) + rank * ranked**2
        support = halves >= ranked.masked_fill(totals >= 1, 0).amin(-1, keepdim=True)
    size = support.sum(-1, keepdim=True)
    mean = (halves * support).sum(-1, keepdim=True) / size
    scatter = ((halves - mean) * support).square().sum(-1, keepdim=True)
    threshold = mean - ((1 - scatter) / size).sqrt()
    return _drop_padding((halves - threshold).clamp(min=0).square(), valid)


def spherical_softmax(scores: Tensor, valid: Tensor | None = None) -> Tensor:
    """α = z² / Σ z², and flat where every score is zero."""
    scores = _drop_padding(_widen(scores), valid)
    # The ratio ignores scale; dividing by the largest keeps the squares in range.
    largest = scores.detach().abs().amax(-1, keepdim=True)
    all_zero = largest == 0
    squares = _drop_padding((scores / (largest + all_zero)).square() + all_zero, valid)
    return squares / squares.sum(-1, keepdim=True).clamp(min=0.5)  # below 1 only if all padding


def uniform(scores: Tensor, valid: Tensor | None = None) -> Tensor:
    """Flat, whatever the scores."""
    return softmax(torch.zeros_like(scores), valid)


MECHANISMS: dict[str, Mechanism] = {
    "SM": softmax,
    "SpMax": sparsemax,
    "SSM": spherical_softmax,
    "Ent15": entmax15,
    "Uniform": uniform,
}


def entropy(attention: Tensor) -> Tensor:
    """Entropy over the last axis in nats, with a finite gradient at zero weight."""
    return -(attention * log_weights(attention)).sum(-1)


def log_weights(attention: Tensor) -> Tensor:
    """log α, kept finite at zero weight."""
    return attention.clamp(min=torch.finfo(attention.dtype).tiny).log()


def _widen(scores: Tensor) -> Tensor:
    return scores.to(torch.promote_types(scores.dtype, torch.float32))


def _sink_padding(scores: Tensor, valid: Tensor | None) -> Tensor:
    scores = _widen(scores)
    if valid is None:
        return scores
    # A row of nothing but -inf would give NaN.
    return scores.masked_fill(~valid, -torch.inf).masked_fill(~valid.any(-1, keepdim=True), 0)


def _drop_padding(values: Tensor, valid: Tensor | None) -> Tensor:
    return values if valid is None else values.masked_fill(~valid, 0)
