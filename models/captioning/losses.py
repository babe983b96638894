"""The captioner's training loss: a sum over each caption's words, and a mean over captions."""

from typing import Any

from torch import Tensor
from torch.nn.functional import cross_entropy, one_hot

from ..shared.contract import AttentionModel, Output
from ..shared.mechanisms import entropy
from ..shared.transfer import on_host
from ..shared.words import PAD
from .captioner import Captioned, caption_starts


def caption_loss(
    model: AttentionModel[Any, Any],
    inputs: Captioned,
    words: Tensor,
    coverage_weight: float = 0.0,
    entropy_weight: float = 0.0,
) -> Tensor:
    """[batch]."""
    output, starts = model(inputs), caption_starts(words)
    total = word_losses(output, words).sum(1)
    most = int(caption_starts(on_host(words)).sum(1).max())
    total = total + coverage_weight * _coverage(output.attention, starts, most)
    if entropy_weight:
        total = total + entropy_weight * entropy(output.attention).sum(1)
    return total / starts.sum(1)


def word_losses(output: Output, words: Tensor) -> Tensor:
    """Cross-entropy, [batch, queries], and 0 on padding."""
    logits = output.prediction.flatten(0, 1)
    return cross_entropy(logits, words.flatten(), ignore_index=PAD, reduction="none").view_as(words)


def _coverage(attention: Tensor, starts: Tensor, captions: int) -> Tensor:
    """Σ_j (1 − Σ_t α_tj)², summed over an image's captions."""
    member = one_hot(starts.cumsum(1) - 1, captions).to(attention)  # [batch, queries, captions]
    received = member.mT @ attention
    return ((1 - received).square().sum(-1) * member.any(1)).sum(1)
