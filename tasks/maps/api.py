"""`sdc.score`, for arrays and tensors."""

from typing import Any

from .rows import Maps, as_ragged
from .scoring import Summary, score_rows, summarise


def score(attention: Any, evidence: Any, valid: Any = None) -> Summary:
    """How well the attention matches the evidence: `n`, `excluded`, and each metric's mean.

    Each argument is [queries, segments], or a list of rows of any lengths. [segments] and
    [queries, 1, segments] do as well. `valid` is False on padding, whose values are never read.
    """
    maps = Maps(
        attention=as_ragged(attention, "attention"),
        evidence=as_ragged(evidence, "evidence"),
        valid=None if valid is None else as_ragged(valid, "valid"),
    )
    return summarise(score_rows(maps))
