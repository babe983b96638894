"""Training losses. Each takes labels [batch] and gives a loss for each mosaic, [batch]."""

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from ..shared.mechanisms import entropy, log_weights, softmax
from .focus_classify import FocusClassify, Focused, Mosaics

WARM_SHARPNESS = 4


def soft_loss(model: FocusClassify, mosaics: Mosaics, label: Tensor) -> Tensor:
    """CE(g(Σ α_j φ(x_j)), y)."""
    return cross_entropy(model(mosaics).prediction, label, reduction="none")


def entropy_loss(
    model: FocusClassify, mosaics: Mosaics, label: Tensor, entropy_weight: float
) -> Tensor:
    """The soft loss plus λ times the entropy of α, in nats."""
    logits, attention, _ = model(mosaics)
    penalty = entropy_weight * entropy(attention.squeeze(1))
    return cross_entropy(logits, label, reduction="none") + penalty


def hard_loss(model: FocusClassify, mosaics: Mosaics, label: Tensor) -> Tensor:
    """Σ α_j CE(g(φ(x_j)), y): the expected loss when one segment is drawn from α."""
    focused = model.encode(mosaics)
    return (focused.attention * _loss_of_each(model, focused, label)).sum(-1)


def warm_loss(model: FocusClassify, mosaics: Mosaics, label: Tensor) -> Tensor:
    """Teach g the mosaic's label from every segment alone, and α to follow where that works.

    A background says nothing of the label, so s_j = p(y | x_j) rises above chance on the foreground
    alone, for every class. α learns the target softmax(4 log s_j), which passes no gradient to g.
    """
    focused = model.encode(mosaics)
    each = _loss_of_each(model, focused, label)  # −log s_j
    valid = torch.ones_like(each, dtype=torch.bool) if mosaics.valid is None else mosaics.valid
    target = softmax(-WARM_SHARPNESS * each.detach(), valid)
    following = -(target * log_weights(focused.attention)).sum(-1)
    return (each * valid).sum(-1) / valid.sum(-1) + following


def _loss_of_each(model: FocusClassify, focused: Focused, label: Tensor) -> Tensor:
    """CE(g(φ(x_j)), y), [batch, segments]."""
    logits = model.classify_each(focused).transpose(1, 2)  # [batch, classes, segments]
    return cross_entropy(logits, label[:, None].expand_as(focused.attention), reduction="none")
