"""Every head's scores, summed example by example, and the head that points best."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from .measures import LOCALISATION, SPARSITY, score_queries

METRICS = (*LOCALISATION, *SPARSITY)


class HeadScores:
    """The best is chosen on one part of the examples, and the table's means are of the other."""

    def __init__(self, heads: Sequence[tuple[int, ...]]) -> None:
        self.heads = heads  # the layer and the head of each
        self.totals = np.zeros((2, 2, len(METRICS), len(heads)))  # those of two sets add up

    def add(self, rows: np.ndarray, evidence: np.ndarray, choosing: bool) -> None:
        """[heads, segments] and [segments], of one example."""
        if np.isfinite(rows).all():
            scores = score_queries(rows, np.broadcast_to(evidence, rows.shape))
            values = np.array([scores[name] for name in METRICS])
            self.totals[int(choosing)] += np.nan_to_num(values), ~np.isnan(values)

    def best(self) -> int | None:
        """Its place in `heads`."""
        masses = self._means(choosing=True)["mass"]
        return None if np.isnan(masses).all() else int(np.nanargmax(masses))

    def table(self) -> pd.DataFrame:
        heads = pd.DataFrame(self.heads, columns=["layer", "head"])
        return heads.assign(choosing_mass=self._means(True)["mass"], **self._means(False))

    def _means(self, choosing: bool) -> dict[str, np.ndarray]:
        sums, counts = self.totals[int(choosing)]
        return dict(zip(METRICS, sums / np.where(counts > 0, counts, np.nan), strict=True))
