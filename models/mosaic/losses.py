"""Training losses. Each takes labels [batch] and gives a loss for each mosaic, [batch]."""

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, softplus

from ..shared.mechanisms import entropy, log_weights, softmax
from .focus_classify import FocusClassify, Focused, Mosaics

WARM_SHARPNESS = 4
MARGIN, SOFT_WEIGHT, SELF_TRAINING_WEIGHT = 1.5, 0.5, 0.3  # of the contrast loss
LEFT_OUT = -1e4  # a logarithm of nothing, whose gradient is finite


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


def contrast_loss(model: FocusClassify, mosaics: Mosaics, label: Tensor) -> Tensor:
    """A mosaic must hold more of its class than the batch's mosaics of other classes do.

    Segment j holds r_jc = exp(z_j) p(c | x_j) of class c. No class can then be named by
    elimination, since lacking the other classes adds nothing to Σ_j r_jy.
    """
    scores, focused = model.score(mosaics)
    if mosaics.valid is not None:
        scores = scores.masked_fill(~mosaics.valid, LEFT_OUT)
    each = model.classify_each(focused).log_softmax(-1)  # [batch, segments, classes]
    is_own = label[:, None] == torch.arange(each.shape[-1], device=label.device)
    held = (scores[..., None] + each).logsumexp(1)  # log Σ_j r_jc
    others = (~is_own).sum(0).clamp(min=1)
    elsewhere = held.masked_fill(is_own, LEFT_OUT).logsumexp(0) - others.log()
    contrast = (softplus(elsewhere - held + MARGIN) * is_own).sum(-1)

    joint = scores.log_softmax(-1) + (each * is_own[:, None]).sum(-1)  # log α_j s_j
    self_training = -(joint.detach().softmax(-1) * joint).sum(-1)
    soft = cross_entropy(model.decode(focused).prediction, label, reduction="none")
    return contrast + SOFT_WEIGHT * soft + SELF_TRAINING_WEIGHT * self_training


def _loss_of_each(model: FocusClassify, focused: Focused, label: Tensor) -> Tensor:
    """CE(g(φ(x_j)), y), [batch, segments]."""
    logits = model.classify_each(focused).transpose(1, 2)  # [batch, classes, segments]
    return cross_entropy(logits, label[:, None].expand_as(focused.attention), reduction="none")
