"""What is usual at each position: all that a map can know without looking at the input."""

import numpy as np

from ..datasets.evidence import evidence_from_mask

Grid = tuple[int, int]

FOLDS = 5
CANVAS = 112  # cells along an axis on which the examples differ in size


class UsualValues:
    """The mean of values from 0 to 1 at each position. A fold has no part in its own mean.

    Where the examples differ in size, a position is relative. In texts of unequal length it is
    also counted from the start, and from the end.
    """

    def __init__(self) -> None:
        self._grids: set[Grid] = set()
        self._relative = np.zeros((FOLDS, 0, 0))  # sums
        self._counts = np.zeros(FOLDS)
        self._from_ends = np.zeros((FOLDS, 3, 0))  # sums from the start, from the end, and counts

    def add(self, values: np.ndarray, grid: Grid, folds: np.ndarray) -> None:
        """`values` is [examples, segments], and `folds` has each example's."""
        counts = np.bincount(folds, minlength=FOLDS)
        sums = np.stack([values[folds == x].sum(0, float) for x in range(FOLDS)])
        self._grids.add(grid)
        sides = zip(*self._grids, strict=True)
        rows, columns = (x[0] if len({*x}) == 1 else CANVAS for x in sides)
        self._relative = _resized(self._relative, (rows, columns))
        self._relative += _resized(sums.reshape(FOLDS, *grid), (rows, columns))
        self._counts += counts
        if rows == 1:
            self._from_ends = self._widened(grid[1])
            each = sums, sums[:, ::-1], np.broadcast_to(counts[:, None], sums.shape)
            self._from_ends[..., : grid[1]] += np.stack(each, 1)

    def orders(self, grid: Grid) -> list[np.ndarray]:
        """One [folds, segments] for each way to count positions. With no examples, it is flat."""
        if not self._grids:
            return [np.zeros((FOLDS, grid[0] * grid[1]))]
        relative = _resized(_of_others(self._relative), grid).reshape(FOLDS, -1)
        orders = [relative / _of_others(self._counts).clip(min=1)[:, None]]
        if len(self._grids) > 1 and self._relative.shape[1] == 1:
            start, end, counts = _of_others(self._widened(grid[1])[..., : grid[1]]).swapaxes(0, 1)
            by_column = start / counts.clip(min=1), (end / counts.clip(min=1))[:, ::-1]
            orders += [np.tile(x, grid[0]) for x in by_column]
        return orders

    def _widened(self, length: int) -> np.ndarray:
        lacking = max(0, length - self._from_ends.shape[-1])
        return np.pad(self._from_ends, ((0, 0), (0, 0), (0, lacking)))


def _of_others(by_fold: np.ndarray) -> np.ndarray:
    """Summed anew for each fold, since subtracting would break ties by its rounding."""
    return np.stack([np.delete(by_fold, fold, 0).sum(0) for fold in range(FOLDS)])


def _resized(sums: np.ndarray, grid: Grid) -> np.ndarray:
    """[folds, rows, columns], by area."""
    if sums.shape[1:] == grid:
        return sums
    if not sums.any():
        return np.zeros((FOLDS, *grid))
    most = sums.max()
    return most * np.stack([evidence_from_mask(x / most, grid).reshape(grid) for x in sums])
