"""How well attention matches evidence, query by query. docs/metrics.md defines each metric.

Arrays are [queries, segments]. `valid` is False on padding, whose values are never read.
"""

import numpy as np
from numpy.typing import ArrayLike

from ..core.errors import InputError
from .focus import focus_true

NNZ_THRESHOLD = 0.01
VALUES_PER_BLOCK = 2**15  # few enough to stay in the CPU's cache

LOCALISATION = ("ft", "ft_chance", "mass", "mass_chance", "cosine", "cosine_chance")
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
        "nnz": (a > NNZ_THRESHOLD).sum(-1).astype(float),
        "dist": np.sqrt(np.maximum(squares - top**2, 0) + (1 - top) ** 2),
        "entropy": entropy,
        "spread": 2**entropy / segments,
    }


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
