"""The evidence, read in the order of a map. Segments that tie share one rank."""

from typing import NamedTuple

import numpy as np


class Ranking(NamedTuple):
    """Each field is [queries, segments], from the top segment down, with padding last."""

    evidence: np.ndarray
    above: np.ndarray  # the number of segments that outrank this one
    through: np.ndarray  # the same, with those that tie
    evidence_above: np.ndarray
    evidence_through: np.ndarray

    @property
    def shared_evidence(self) -> np.ndarray:
        """The mean over each tie, and so the expected evidence at each rank."""
        return (self.evidence_through - self.evidence_above) / (self.through - self.above)


def rank(order: np.ndarray, evidence: np.ndarray, valid: np.ndarray) -> Ranking:
    count, segments = evidence.shape
    keys = np.ascontiguousarray(np.where(valid, -order.astype(float), np.inf))
    cells = np.argsort(keys) + segments * np.arange(count)[:, None]
    keys, ranked = keys.ravel()[cells], np.where(valid, evidence, 0).ravel()[cells]
    opens_tie = np.ones(keys.shape, bool)
    opens_tie[:, 1:] = keys[:, 1:] != keys[:, :-1]
    totals = ranked.cumsum(-1, dtype=float)
    if opens_tie.all():  # the usual case, and quicker
        above = np.broadcast_to(np.arange(segments), keys.shape)
        return Ranking(ranked, above, above + 1, totals - ranked, totals)
    firsts, totals = np.flatnonzero(opens_tie), totals.ravel()
    sizes, above = np.diff(firsts, append=keys.size), firsts % segments
    by_tie = (above, above + sizes, totals[firsts - 1] * (above > 0), totals[firsts + sizes - 1])
    return Ranking(ranked, *(x.repeat(sizes).reshape(keys.shape) for x in by_tie))
