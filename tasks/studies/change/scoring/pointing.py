"""PG+: a map must point at a change, and stay under a threshold where there is none.

Arrays are [maps, cells]. A map with no evidence belongs to a pair with no change.
"""

import numpy as np

from ....metrics.focus import focus_true


def peak_hits(maps: np.ndarray, evidence: np.ndarray, threshold: float) -> np.ndarray:
    """The largest weight that is left lies on a patch that touches a box. A tie is shared."""
    on_box = focus_true(maps, evidence > 0, np.ones(maps.shape, bool))
    fires = maps.max(-1) > threshold
    return np.where(evidence.any(-1), fires * on_box, ~fires)


def box_hits(
    maps: np.ndarray, evidence: np.ndarray, threshold: float, grid: tuple[int, int]
) -> np.ndarray:
    """The paper's looser rule: the box around all that is left meets a true box."""
    left = (maps > threshold).reshape(-1, *grid)
    rows, columns = _between(left.max(2)), _between(left.max(1))
    around = (rows[:, :, None] & columns[:, None]).reshape(maps.shape)
    return np.where(evidence.any(-1), (around * evidence).any(-1), ~around.any(-1)).astype(float)


def choose_threshold(maps: np.ndarray, evidence: np.ndarray) -> float:
    """The one with the best mean of the two rates of `peak_hits`. NaN unless both kinds occur."""
    changed = evidence.any(-1)
    if changed.all() or not changed.any():
        return np.nan
    # What each map adds to the sum of the rates by firing.
    gains = np.where(changed, peak_hits(maps, evidence, -1) / changed.sum(), -1 / (~changed).sum())
    tops, level = np.unique(maps.max(-1).astype(float), return_inverse=True)
    totals = np.append(np.bincount(level, gains)[::-1].cumsum()[::-1], 0)
    return float(np.concatenate([[-1], (tops[:-1] + tops[1:]) / 2, tops[-1:]])[totals.argmax()])


def _between(marked: np.ndarray) -> np.ndarray:
    return (marked.cumsum(-1) > 0) & (marked[:, ::-1].cumsum(-1) > 0)[:, ::-1]
