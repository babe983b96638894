"""The losses of the two stages, one for each pair."""

import torch
from torch import Tensor
from torch.nn.functional import cosine_similarity, cross_entropy, normalize, one_hot

from ..shared.words import PAD
from .bottleneck import with_cls

TEMPERATURE = 0.1


def contrastive_loss(pairs: Tensor, captions: Tensor, words: Tensor) -> Tensor:
    """Symmetric, between two sets of vectors. Equal captions are all positives."""
    scores = normalize(pairs, dim=-1) @ normalize(captions, dim=-1).T / TEMPERATURE
    equal = (words[:, None] == words).all(-1).float()
    target = equal / equal.sum(-1, keepdim=True)
    by_pair, by_caption = (cross_entropy(x, target, reduction="none") for x in (scores, scores.T))
    return (by_pair + by_caption) / 2


def caption_loss(logits: Tensor, words: Tensor) -> Tensor:
    """Cross-entropy, as a mean over the caption's words."""
    losses = cross_entropy(logits.mT, words, ignore_index=PAD, reduction="none")
    return losses.sum(-1) / (words != PAD).sum(-1)


def attention_target(evidence: Tensor, best_patch: bool) -> Tensor:
    """Over CLS and the patches: the evidence, or CLS where there is none."""
    if best_patch:
        evidence = one_hot(evidence.argmax(-1), evidence.shape[-1]) * evidence
    return with_cls(normalize(evidence, p=1, dim=-1))


def attention_loss(maps: Tensor, target: Tensor, cosine: bool) -> Tensor:
    """The paper's 1 − cosine, or else cross-entropy, as a mean over the two maps."""
    weights = with_cls(maps)
    if cosine:
        return 1 - cosine_similarity(weights, target, dim=-1).mean(-1)
    # 1 − s is known only to float32's precision.
    return -(target * (weights + torch.finfo(weights.dtype).eps).log()).sum(-1).mean(-1)
