"""Training losses. Each takes labels [batch] and gives a loss for each mosaic, [batch]."""

from torch import Tensor
from torch.nn.functional import cross_entropy

from ..shared.mechanisms import entropy
from .focus_classify import FocusClassify, Mosaics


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
    logits = model.classify_each(focused).transpose(1, 2)  # [batch, classes, segments]
    each = cross_entropy(logits, label[:, None].expand_as(focused.attention), reduction="none")
    return (focused.attention * each).sum(-1)
