"""How well attention matches evidence, query by query. docs/metrics.md defines each metric.

Arrays are [queries, segments]. `valid` is False on padding, whose values are never read.
"""

import numpy as np
from numpy.typing import ArrayLike

from ..core.errors import InputError
from .focus import focus_true
from .ranking import rank

NNZ_THRESHOLD = 0.01
AT_THE_MEAN = 1e-9  # a weight so little under it is there but for rounding
VALUES_PER_BLOCK = 2**15  # few enough to stay in the CPU's cache

WEIGHED = ("ft", "ft_chance", "mass", "mass_chance", "cosine", "cosine_chance")
RANKED = (
    *("ft_ceiling", "hit", "hit_chance", "average_precision", "average_precision_chance"),
    *("auroc", "auroc_chance", "iou", "iou_chance"),
)
LOCALISATION = (*WEIGHED, *RANKED)
SPARSITY = ("nnz", "dist", "entropy", "spread")


def score_queries(
    attention: ArrayLike, evidence: ArrayLike, valid: ArrayLike | None = None
) -> dict[str, np.ndarray]:
    """Every metric for each query. Localisation is NaN where a query has no evidence."""
    arrays = _check(attention, evidence, valid)
    count = max(1, min(len(arrays[0]), arrays[0].size // VALUES_PER_BLOCK))
    blocks = zip(*(np.array_split(values, count) for values in arrays), strict=True)
    # Column by column, numpy sums short rows several times faster.
    scores = [_score_block(*map(np.asfortranarray, block)) for block in blocks]
    return {name: np.concatenate([block[name] for block in scores]) for name in scores[0]}


def _score_block(raw: np.ndarray, e: np.ndarray, valid: np.ndarray) -> dict[str, np.ndarray]:
    a = normalise(raw, valid)
    segments = valid.sum(-1)
    total = np.where(e.any(-1), e.sum(-1), np.nan)
    chance = total / segments  # the expected mass, and FT, when a is shuffled
    mass = np.where(np.isnan(total), np.nan, (a * e).sum(-1))
    squares, top = np.square(a).sum(-1), a.max(-1)
    norms = np.sqrt(squares * total)
    entropy = 0 - (a * np.log2(np.where(a > 0, a, 1))).sum(-1)
    return {
        "ft": focus_true(raw, e, valid),
        "ft_chance": chance,
        "mass": mass,
        "mass_chance": chance,
        "cosine": mass / norms,
        "cosine_chance": chance / norms,
        "ft_ceiling": np.where(np.isnan(total), np.nan, e.max(-1)),
        "hit": focus_true(raw, e > 0, valid),
        "hit_chance": np.where(np.isnan(total), np.nan, (e > 0).sum(-1) / segments),
        **_ranking_scores(raw, e, valid, total),
        **_overlap(a, e, valid, total),
        "nnz": (a > NNZ_THRESHOLD).sum(-1).astype(float),
        "dist": np.sqrt(np.maximum(squares - top**2, 0) + (1 - top) ** 2),
        "entropy": entropy,
        "spread": 2**entropy / segments,
    }


def _ranking_scores(
    raw: np.ndarray, e: np.ndarray, valid: np.ndarray, total: np.ndarray
) -> dict[str, np.ndarray]:
    """A segment is e of a positive and 1 − e of a negative, as its pixels would be."""
    ranked, above, through, found_above, found = rank(raw, e, valid)
    segments, squares = valid.sum(-1), np.square(e).sum(-1)
    negatives = np.where(segments > total, segments - total, np.nan)
    outranking = (above - found_above + through - found) / 2  # negatives; a tie counts half
    # Shuffled, E[e_i e_j] is `alike` where i = j, and `unlike` elsewhere.
    alike, unlike = squares / segments, (total**2 - squares) / (segments**2 - segments).clip(min=1)
    harmonic = ((through <= segments[:, None]) / through).sum(-1)
    return {
        "average_precision": (ranked * found / through).sum(-1) / total,
        "average_precision_chance": (segments * unlike + (alike - unlike) * harmonic) / total,
        "auroc": 1 - (ranked * outranking).sum(-1) / (total * negatives),
        "auroc_chance": np.where(np.isnan(negatives), np.nan, 0.5),
    }


def _overlap(
    a: np.ndarray, e: np.ndarray, valid: np.ndarray, total: np.ndarray
) -> dict[str, np.ndarray]:
    """Of the segments at or above the map's mean: IoU = I / (c − I), where c is both sizes."""
    m = valid.sum(-1).astype(float)
    chosen = a * m[:, None] >= 1 - AT_THE_MEAN
    k, shared = chosen.sum(-1), (chosen * e).sum(-1)
    # Shuffled, I is a sum of k draws without replacement. E[1 / (c − I)] is taken from its first
    # three moments, by Gauss's quadrature.
    centred = (e - (total / m)[:, None]) * valid
    squares = np.square(centred)
    second, third = squares.sum(-1), (squares * centred).sum(-1)
    variance = k * (m - k) / (m * (m - 1)).clip(min=1) * second
    skew = (m - 2 * k) / (m - 2).clip(min=1) * third / np.where(second > 0, second, 1)
    union = k + total - k * total / m
    chance = (k + total) / (union - variance / (union - skew)) - 1
    return {"iou": shared / (k + total - shared), "iou_chance": chance}


def normalise(weights: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """Scale each row to sum to 1 over its real segments. All zeros count as flat."""
    weights = np.where(valid, weights, 0).astype(float)
    weights = np.where(weights.any(-1, keepdims=True), weights, valid)
    # A power of two keeps the sum of huge weights finite, and rounds nothing.
    weights = np.ldexp(weights, -np.frexp(weights.max(-1, keepdims=True))[1])
    total = weights.sum(-1, keepdims=True)
    return weights / np.where(total > 0, total, 1)


def _check(
    attention: ArrayLike, evidence: ArrayLike, valid: ArrayLike | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    a, e = np.asarray(attention, dtype=float), np.asarray(evidence, dtype=float)
    real = np.ones(a.shape, dtype=bool) if valid is None else np.asarray(valid, dtype=bool)
    if a.ndim != 2 or not a.shape == e.shape == real.shape:
        raise InputError(
            "attention, evidence and valid must share one shape, [queries, segments]; "
            f"found {a.shape}, {e.shape} and {real.shape}."
        )
    if not real.any(-1).all():
        raise InputError(f"query {np.argmin(real.any(-1))} has no segments.")
    a, e = np.where(real, a, 0), np.where(real, e, 0)
    for name, values, sound, rule in (
        ("attention", a, np.isfinite(a) & (a >= 0), "finite and not negative"),
        ("evidence", e, (e >= 0) & (e <= 1), "from 0 to 1"),
    ):
        if not sound.all():
            query, segment = np.argwhere(~sound)[0]
            value = values[query, segment]
            raise InputError(f"{name}[{query}, {segment}] is {value}, and must be {rule}.")
    return a, e, real
