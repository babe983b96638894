"""How well attention matches evidence, query by query. docs/metrics.md defines each metric.

Arrays are [queries, segments]. `valid` is False on padding, whose values are never read.
"""

from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike

from ..core.errors import InputError
from ..datasets.maps.rows import rows_by_length
from .ranking import Ties, rank

NNZ_THRESHOLD = 0.01
ROUNDING = 1e-9  # a weight that is so near to a threshold, in proportion, is on it
VALUES_PER_BLOCK = 2**15  # few enough to stay in the CPU's cache
SHORT_ROW = 64  # segments
SMALLEST = np.finfo(float).tiny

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
    weights, shares, real = _check(attention, evidence, valid)
    scores = {name: np.empty(len(weights)) for name in (*LOCALISATION, *SPARSITY)}
    for rows, *block in _blocks(weights, shares, real):
        for name, values in _score_block(*block).items():
            scores[name][rows] = values
    return scores


def _blocks(
    weights: np.ndarray, evidence: np.ndarray, valid: np.ndarray | None
) -> Iterator[tuple[np.ndarray | slice, np.ndarray, np.ndarray]]:
    """Give a few queries at a time that have equally many segments, without their padding."""
    if valid is None:
        count = max(1, VALUES_PER_BLOCK // max(1, weights.shape[1]))
        for rows in (slice(x, x + count) for x in range(0, len(weights), count)):
            yield rows, weights[rows], evidence[rows]
        return
    for alike in rows_by_length(valid.sum(-1)):
        a, e = (x[alike][valid[alike]].reshape(len(alike), -1) for x in (weights, evidence))
        yield from ((alike[rows], x, y) for rows, x, y in _blocks(a, e, None))


def _score_block(raw: np.ndarray, evidence: np.ndarray) -> dict[str, np.ndarray]:
    segments = raw.shape[1]
    # Column by column, numpy sums short rows several times faster.
    raw, e = (np.asarray(x, float, "F" if segments < SHORT_ROW else "C") for x in (raw, evidence))
    a, has_evidence = normalise(raw), evidence.astype(bool, copy=False)
    total = np.where((total := e.sum(-1)) > 0, total, np.nan)
    undefined = 0 * total  # NaN without evidence
    chance = total / segments  # the expected mass, and FT, when a is shuffled
    mass, squares, top = _dot(a, e) + undefined, _dot(a, a), a.max(-1)
    norms = np.sqrt(squares * total)
    entropy = 0 - _dot(a, np.log2(np.maximum(a, SMALLEST)))
    is_top = raw == raw.max(-1, keepdims=True)
    tied = _count(is_top)  # a mean over these makes a flat map score chance
    return {
        "ft": e.sum(-1, where=is_top) / tied + undefined,
        "ft_chance": chance,
        "mass": mass,
        "mass_chance": chance,
        "cosine": mass / norms,
        "cosine_chance": chance / norms,
        "ft_ceiling": e.max(-1) + undefined,
        "hit": _count(is_top & has_evidence) / tied + undefined,
        "hit_chance": _count(has_evidence) / segments + undefined,
        **_ranking_scores(*rank(raw, evidence if evidence.dtype == bool else e), total),
        **_overlap(a, e, total),
        "nnz": _count(a > NNZ_THRESHOLD * (1 + ROUNDING)),
        "dist": np.sqrt(np.maximum(squares - top**2, 0) + (1 - top) ** 2),
        "entropy": entropy,
        "spread": 2**entropy / segments,
    }


def _ranking_scores(ranked: np.ndarray, ties: Ties, total: np.ndarray) -> dict[str, np.ndarray]:
    """A segment is e of a positive and 1 − e of a negative, as its pixels would be."""
    segments = ranked.shape[1]
    negatives = np.where(segments > total, segments - total, np.nan)
    ranks = np.flatnonzero(ranked.any(0))  # the others add nothing to the sums
    ranked, above, through = (x[:, ranks] for x in (ranked, ties.above, ties.through))
    ranked = ranked.astype(float, copy=False)
    found = np.take_along_axis(ranked.cumsum(-1), np.searchsorted(ranks, through) - 1, -1)
    # Mann and Whitney's count of the pairs in the wrong order, in which a tie counts half.
    wrong = (_dot(ranked, above + through) - total**2) / 2
    # Shuffled, E[e_i e_j] is `alike` where i = j, and `unlike` elsewhere.
    squares = _dot(ranked, ranked)
    alike, unlike = squares / segments, (total**2 - squares) / max(segments**2 - segments, 1)
    harmonic = (1 / ties.through).sum(-1)
    return {
        "average_precision": _dot(ranked, found / through) / total,
        "average_precision_chance": (segments * unlike + (alike - unlike) * harmonic) / total,
        "auroc": 1 - wrong / (total * negatives),
        "auroc_chance": 0.5 + 0 * negatives,
    }


def _overlap(a: np.ndarray, e: np.ndarray, total: np.ndarray) -> dict[str, np.ndarray]:
    """Of the segments at or above the map's mean: IoU = I / (c − I), where c is both sizes."""
    m = a.shape[1]
    chosen = a >= (1 - ROUNDING) / m
    k, shared = _count(chosen), _dot(chosen.astype(float), e)
    # Shuffled, I is a sum of k draws without replacement. E[1 / (c − I)] is taken from its first
    # three moments, by Gauss's quadrature.
    centred = e - (total / m)[:, None]
    second, third = _dot(centred, centred), _dot(np.square(centred), centred)
    variance = k * (m - k) / max(m * (m - 1), 1) * second
    skew = (m - 2 * k) / max(m - 2, 1) * third / np.where(second > 0, second, 1)
    union = k + total - k * total / m
    chance = (k + total) / (union - variance / (union - skew)) - 1
    return {"iou": shared / (k + total - shared), "iou_chance": chance}


def _dot(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Of each row. `vecdot` would start BLAS's threads, whose number changes the rounding."""
    return np.einsum("...s,...s->...", first, second)


def _count(flags: np.ndarray) -> np.ndarray:
    """In each row. numpy counts a whole array ten times faster than along an axis."""
    return np.array([np.count_nonzero(flags)]) if len(flags) == 1 else flags.sum(-1)


def normalise(weights: np.ndarray, valid: np.ndarray | None = None) -> np.ndarray:
    """Scale each row to sum to 1 over its real segments. All zeros count as flat."""
    weights = np.asarray(weights if valid is None else np.where(valid, weights, 0), float)
    with np.errstate(over="ignore"):
        total = weights.sum(-1, keepdims=True)
    if ((total > 0) & (total < np.inf)).all():
        return weights / total
    weights = np.where(weights.any(-1, keepdims=True), weights, 1 if valid is None else valid)
    # A power of two keeps the sum of huge weights finite, and rounds nothing.
    weights = np.ldexp(weights, -np.frexp(weights.max(-1, keepdims=True))[1])
    total = weights.sum(-1, keepdims=True)
    return weights / np.where(total > 0, total, 1)


def _check(
    attention: ArrayLike, evidence: ArrayLike, valid: ArrayLike | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
    """The third array is None if nothing is padding."""
    a, e = (np.asarray(x) for x in (attention, evidence))
    a, e = (x if x.dtype.kind in "bf" and x.itemsize != 2 else x.astype(float) for x in (a, e))
    real = np.broadcast_to(True, a.shape) if valid is None else np.asarray(valid, dtype=bool)
    if a.ndim != 2 or not a.shape == e.shape == real.shape:
        raise InputError(
            "attention, evidence and valid must share one shape, [queries, segments]; "
            f"found {a.shape}, {e.shape} and {real.shape}."
        )
    is_padded = valid is not None and not real.all()
    if (is_padded or not a.size) and not real.any(-1).all():
        raise InputError(f"query {np.argmin(real.any(-1))} has no segments.")
    if is_padded:
        a, e = np.where(real, a, 0), np.where(real, e, 0)
    for name, values, most, rule in (
        ("attention", a, np.finfo(float).max, "finite and not negative"),
        ("evidence", e, np.float64(1), "from 0 to 1"),
    ):
        if not 0 <= values.min(initial=0) <= values.max(initial=0) <= most:
            query, segment = np.argwhere(~((values >= 0) & (values <= most)))[0]
            value = float(values[query, segment])
            raise InputError(f"{name}[{query}, {segment}] is {value}, and must be {rule}.")
    return a, e, real if is_padded else None
