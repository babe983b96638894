"""The best guess at the evidence from cheap cues and place: one cross-validated logistic fit."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from .places import FOLDS, Grid

DRAWS = 32  # segments from each example's evidence, and as many from the rest
BLURS = (1 / 14, 1 / 7)  # as shares of a picture's side
BLURS_IN_A_ROW = (1, 4)  # in segments
TOLERANCE, MOST_STEPS = 1e-4, 100  # of Newton's method, for the mean loss

Places = Callable[[Grid], list[np.ndarray]]  # each [folds, segments]


class _Drawn(NamedTuple):
    grid: Grid
    folds: np.ndarray  # [examples]
    segments: np.ndarray  # [examples, 2 × draws], those of the evidence first
    features: np.ndarray  # [examples, 2 × draws, features]


class SalienceFit:
    """It sees a sample of the examples, is then fitted, and can then order any example."""

    def __init__(self) -> None:
        self._drawn: list[_Drawn] = []
        self._weights: np.ndarray | None = None  # [folds, features]

    def add(self, cues: np.ndarray, evidence: np.ndarray, grid: Grid, folds: np.ndarray) -> None:
        """`cues` is [examples, cues, segments]."""
        if (has_both := evidence.any(1) & (evidence < 1).any(1)).any():
            cues, evidence = cues[has_both], evidence[has_both]
            segments = np.hstack([_draw(evidence), _draw(1 - evidence)])
            features = np.take_along_axis(_features(cues, grid), segments[..., None], 1)
            self._drawn.append(_Drawn(grid, folds[has_both], segments, features))

    def order(self, cues: np.ndarray, grid: Grid, folds: np.ndarray, places: Places) -> np.ndarray:
        """[examples, segments], from the fit that did not see each example's fold."""
        if not self._drawn:
            return np.zeros_like(cues[:, 0])
        if self._weights is None:
            self._weights = self._fit(places)
        features = np.dstack([_features(cues, grid), _place_features(places, grid)[folds]])
        return np.einsum("nsf,nf->ns", features, self._weights[folds]).round(6)

    def _fit(self, places: Places) -> np.ndarray:
        parts = []
        for grid, folds, segments, of_cues in self._drawn:
            of_place = _place_features(places, grid)[folds[:, None], segments]
            is_evidence = np.indices(segments.shape)[1] < segments.shape[1] // 2
            table = np.dstack([np.broadcast_to(folds[:, None], segments.shape), is_evidence])
            parts.append(np.dstack([table, of_cues, of_place]).reshape(segments.size, -1))
        rows = np.vstack(parts)
        weights = np.zeros((FOLDS, rows.shape[1] - 2))
        for fold in range(FOLDS):
            if len(others := rows[rows[:, 0] != fold]):
                weights[fold] = fit_logistic(others[:, 2:], others[:, 1])
        return weights


def fit_logistic(features: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The weights of scikit-learn's `LogisticRegression(solver="newton-cholesky")`.

    Importing that library takes longer than judging a whole audit.
    """
    x = np.column_stack([features, np.ones(len(labels))])
    penalty = np.append(np.ones(features.shape[1]), 0)  # the intercept has none

    def loss(w: np.ndarray) -> float:
        logits = x @ w
        return np.logaddexp(0, logits).sum() - labels @ logits + penalty @ w**2 / 2

    w, step, least = np.zeros(x.shape[1]), None, TOLERANCE * len(labels)
    current = loss(w)
    for _ in range(MOST_STEPS):
        p = expit(x @ w)
        gradient = (p - labels) @ x + penalty * w
        hessian = (x.T * (p * (1 - p))) @ x + np.diag(penalty)
        if step is not None and max(abs(gradient).max(), step @ hessian @ step / 2) <= least:
            break
        step = np.linalg.solve(hessian, gradient)
        for size in 0.5 ** np.arange(20):
            if (lower := loss(w - size * step)) <= current:
                w, current = w - size * step, lower
                break
    return w[:-1]


def _draw(shares: np.ndarray) -> np.ndarray:
    """Segments at even steps through each example's shares, so that soft evidence counts."""
    count = min(DRAWS, shares.shape[1])
    steps, totals = (np.arange(count) + 0.5) / count, shares.cumsum(1, float)
    return np.array([np.searchsorted(x, steps * x[-1]) for x in totals])


def _place_features(places: Places, grid: Grid) -> np.ndarray:
    return _features(np.stack(places(grid), 1), grid)


def _features(cues: np.ndarray, grid: Grid) -> np.ndarray:
    """[examples, segments, features]: each cue standardised, with its tails cut, and blurred."""
    from scipy.ndimage import gaussian_filter

    centred = cues - cues.mean(-1, float, keepdims=True)
    standard = centred / (centred.std(-1, keepdims=True) + 1e-12)
    tamed = np.arcsinh(2 * standard).reshape(*cues.shape[:2], *grid)
    in_a_row = [(0, x) for x in BLURS_IN_A_ROW]
    widths = in_a_row if grid[0] == 1 else [np.multiply(grid, x) for x in BLURS]
    blurred = [gaussian_filter(tamed, x, axes=(2, 3)) for x in widths]
    return np.hstack([x.reshape(cues.shape) for x in (standard, tamed, *blurred)]).swapaxes(1, 2)
