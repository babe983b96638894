"""A rival is a map's own weights in another order. It is as sharp, so only the order is judged.

Arrays are [queries, segments]. `valid` is False on padding.
"""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from .measures import normalise
from .ranking import rank

RIVAL_METRICS = ("place_mass", "salience_mass", "untrained_mass", "ceiling_mass")


def rival_masses(
    attention: np.ndarray, evidence: np.ndarray, valid: np.ndarray, orders: Mapping[str, np.ndarray]
) -> dict[str, np.ndarray]:
    """`<name>_mass` for each order, and for the evidence's own, which is the `ceiling`.

    Segments that tie share their weights, so a flat order has the mass of chance.
    """
    weights = np.sort(normalise(attention, valid))[:, ::-1]
    by_rank = {
        k: rank(np.nan_to_num(x), evidence, valid).shared_evidence for k, x in orders.items()
    }
    by_rank["ceiling"] = np.sort(np.where(valid, evidence, 0))[:, ::-1]
    unscored = np.where(by_rank["ceiling"][:, 0] > 0, 0, np.nan)
    return {f"{name}_mass": (weights * x).sum(-1) + unscored for name, x in by_rank.items()}


class UsualEvidence:
    """The mean evidence at each position, over the queries that have any."""

    def __init__(self) -> None:
        self._sums = np.zeros((2, 0))  # of the evidence, and of the queries

    def add(self, evidence: np.ndarray, valid: np.ndarray) -> None:
        valid = valid & np.where(valid, evidence, 0).any(-1, keepdims=True)
        width = valid.shape[-1]
        self._sums = self._widened(width)
        self._sums[:, :width] += np.where(valid, evidence, 0).sum(0, float), valid.sum(0)

    def order(self, segments: int) -> np.ndarray:
        """Flat, until some query has had evidence."""
        sums, counts = self._widened(segments)[:, :segments]
        return sums / counts.clip(min=1)

    def _widened(self, width: int) -> np.ndarray:
        return np.pad(self._sums, ((0, 0), (0, max(0, width - self._sums.shape[1]))))


def with_best_salience(scores: pd.DataFrame) -> pd.DataFrame:
    """Of the columns `salience<n>_mass`, the one that does best is the rival."""
    candidates = scores.filter(regex=r"^salience\d+_mass$")
    if candidates.columns.empty:
        return scores
    best = candidates[candidates.sum().idxmax()]
    return scores.drop(columns=candidates.columns).assign(salience_mass=best)
