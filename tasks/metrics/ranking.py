"""The evidence, read in the order of a map. Segments that tie share one rank.

Arrays are [queries, segments], without padding. Ranked ones run from the top segment down.
"""

import numpy as np


class Ties:
    """The runs of equal values in sorted rows. A value that is alone is a tie of one."""

    def __init__(self, differs: np.ndarray) -> None:
        """`differs` says whether each value after a row's first is unlike the one before it."""
        self._shape = count, segments = len(differs), differs.shape[1] + 1
        self._firsts = self._sizes = np.zeros(0, int)  # they stay empty if nothing ties
        # The number of segments that outrank each one, and that number with those that tie.
        self.above = np.arange(segments)[None]
        self.through = self.above + 1
        if not differs.all():
            self._firsts = np.flatnonzero(np.column_stack([np.ones(count, bool), differs]))
            self._sizes = np.diff(self._firsts, append=count * segments)
            above = self._firsts - self._firsts // segments * segments  # `%` is slower
            self.above, self.through = self._spread(above), self._spread(above + self._sizes)

    def mean(self, ranked: np.ndarray) -> np.ndarray:
        """Give every segment the mean of its tie, which is what a random order would give it."""
        if not len(self._firsts):
            return ranked.astype(float, copy=False)
        sums = np.add.reduceat(ranked.ravel(), self._firsts, dtype=float)
        return self._spread(sums / self._sizes)

    def _spread(self, by_tie: np.ndarray) -> np.ndarray:
        return by_tie.repeat(self._sizes).reshape(self._shape)


def sort_cells(order: np.ndarray) -> tuple[np.ndarray, Ties]:
    """Give the flat index of the segment at each rank."""
    keys = np.negative(order, dtype=float, order="C")
    cells = np.argsort(keys) + keys.shape[1] * np.arange(len(keys))[:, None]
    keys = keys.ravel()[cells]
    return cells, Ties(keys[:, 1:] != keys[:, :-1])


def rank(order: np.ndarray, evidence: np.ndarray) -> tuple[np.ndarray, Ties]:
    """Give the evidence at each rank."""
    is_evidence = evidence.astype(bool, copy=False)
    is_mask = evidence.dtype == bool or (evidence == is_evidence).all()
    if not is_mask or order.min(initial=0) < 0:
        cells, ties = sort_cells(order)
        return evidence.ravel()[cells], ties
    # Sorting values is several times faster than sorting indices. Floats that are not negative
    # sort as their bits do, and dropping the sign leaves one bit to carry a mask along.
    keys = np.ascontiguousarray(order, float).view(np.uint64) << 1
    keys |= ~is_evidence
    np.invert(keys, out=keys).sort()
    return (keys & 1).astype(bool), Ties(keys[:, 1:] ^ keys[:, :-1] > 1)
