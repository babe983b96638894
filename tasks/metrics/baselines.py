"""The maps that papers report beside a model's. They differ in sharpness, so decide no verdict."""

from collections.abc import Sequence

import numpy as np

from .measures import score_queries

COMPARED = ("ft", "mass", "cosine")
TOP_SHARE = 20 / 196
BLIND = ("flat", "centre")  # those that see no picture
BASELINES = (*BLIND, "other", "top20", "random20")


def top_count(segments: int) -> int:
    return max(1, round(TOP_SHARE * segments))


def score_top(attention: np.ndarray, evidence: np.ndarray) -> dict[str, np.ndarray]:
    """Equal weight on the largest cells, averaged over all the ways to break a tie.

    So flat attention gives the expected scores of as many cells drawn at random.
    """
    count = top_count(attention.shape[-1])
    least = np.sort(attention)[:, -count, None]
    above, tied = attention > least, attention == least
    chosen = above + tied * (count - above.sum(-1, keepdims=True)) / tied.sum(-1, keepdims=True)
    total = np.where(evidence.any(-1), evidence.sum(-1, dtype=float), np.nan)
    mass = np.where(np.isnan(total), np.nan, (chosen * evidence).sum(-1) / count)
    return {"ft": mass, "mass": mass, "cosine": mass * np.sqrt(count / total)}


def score_borrowed(
    attention: np.ndarray, evidence: np.ndarray, example: np.ndarray, kind: np.ndarray
) -> dict[str, np.ndarray]:
    """Each query with the attention of the next example that has its kind, or else of any."""
    lender = _next_example(example)
    for own in (np.flatnonzero(kind == x) for x in np.unique(kind)):
        if len(set(example[own])) > 1:
            lender[own] = own[_next_example(example[own])]
    scores = score_queries(attention[lender], evidence)
    return {name: np.where(example[lender] == example, np.nan, scores[name]) for name in COMPARED}


def _next_example(example: np.ndarray) -> np.ndarray:
    """The first query of the next example, in a ring. Examples are in order."""
    return np.searchsorted(example, example, side="right") % max(len(example), 1)


def score_blind(evidence: np.ndarray, centre_prior: Sequence[float]) -> dict[str, np.ndarray]:
    """Such as `flat_mass`, for each row of the evidence."""
    maps = {"flat": 1.0, "centre": centre_prior}
    scores = {
        k: score_queries(np.broadcast_to(x, evidence.shape), evidence) for k, x in maps.items()
    }
    return {f"{blind}_{name}": scores[blind][name] for blind in BLIND for name in COMPARED}
