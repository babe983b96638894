"""One rule for every mean and difference: Student's half-widths over seeds and over examples,
added in quadrature. The examples are joined by a pseudo-example at each end of the range, so that
a few which all agree do not pass for certainty."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.special import stdtrit

ALPHA = 0.05
ROUNDING = 1e-7  # a smaller difference is none; scores are kept in float32
SMALLEST_P = 1e-12

Range = tuple[float, float]
Table = pd.DataFrame | Mapping[str, np.ndarray]  # plain columns are far quicker to read
Estimate = dict[str, Any]  # mean, low and high

SHARE: Range = (0, 1)
DIFFERENCE: Range = (-1, 1)
UNBOUNDED: Range = (-math.inf, math.inf)


@dataclass(frozen=True)
class Measurement:
    """A mean over seeds and examples, with what its interval needs. Subtracting pairs by both."""

    seeds: np.ndarray  # in order
    means: np.ndarray  # [seeds]
    influence: np.ndarray  # [seeds, groups]: how far each group of examples moves the seed's mean
    scored: np.ndarray  # [seeds, groups]: whether it has a score
    range: Range
    ends: Range  # the two pseudo-examples
    other_errors: tuple[tuple[int, float], ...] = ()  # a sample's size and its standard error

    @classmethod
    def of(cls, table: Table, metric: str, queries: Table | None = None) -> Self:
        """Both tables have a `seed`, and NaN for no score. The means are those of `table`.

        `queries`, by default the same table, has a row for each. Its `group` numbers the things
        that were sampled, such as images. Without that column, only the seeds count.
        """
        queries = table if queries is None else queries
        values, seed = _known(table, metric, "seed")
        seeds, run = np.unique(seed, return_inverse=True)
        means = np.bincount(run, values, len(seeds)) / np.bincount(run, minlength=len(seeds))
        influence = counts = np.zeros((len(seeds), 0))
        bounds = range_of(metric, means)
        if metric in queries and "group" in queries:
            values, seed, group = _known(queries, metric, "seed", "group")
            own, width = np.isin(seed, seeds), int(group.max(initial=-1)) + 1
            cells = np.searchsorted(seeds, seed[own]) * width + group[own].astype(int)
            sums, counts = (
                np.bincount(cells, x, len(seeds) * width).reshape(len(seeds), width)
                for x in (values[own], None)
            )
            total = counts.sum(1, keepdims=True).clip(min=1)
            influence = (sums - counts * sums.sum(1, keepdims=True) / total) / total
        # A measure with no bound has its pseudo-example at the most extreme score.
        seen = (values.min(), values.max()) if len(values) else (0, 0)
        low, high = (x if math.isfinite(x) else float(y) for x, y in zip(bounds, seen, strict=True))
        return cls(seeds, means, influence, counts > 0, bounds, (low, high))

    def __sub__(self, other: "Measurement") -> "Measurement":
        seeds, mine, theirs = np.intersect1d(self.seeds, other.seeds, return_indices=True)
        width = max(self.scored.shape[1], other.scored.shape[1])

        def widen(by_group: np.ndarray) -> np.ndarray:
            wide = np.zeros((len(seeds), width), by_group.dtype)
            wide[:, : by_group.shape[1]] = by_group
            return wide

        means = self.means[mine] - other.means[theirs]
        return Measurement(
            seeds=seeds,
            means=np.where(abs(means) > ROUNDING, means, 0),
            influence=widen(self.influence[mine]) - widen(other.influence[theirs]),
            scored=widen(self.scored[mine]) | widen(other.scored[theirs]),
            range=(self.range[0] - other.range[1], self.range[1] - other.range[0]),
            ends=(self.ends[0] - other.ends[1], self.ends[1] - other.ends[0]),
        )

    def estimate(self, alpha: float = ALPHA) -> Estimate:
        """One seed on one example has no interval, and no score has no mean."""
        mean = float(self.means.mean()) if len(self.means) else None
        if mean is None or not self._errors:
            return {"mean": mean, "low": None, "high": None}
        centre, margin = self._centre, self._margin(alpha)
        low, high = min(mean, centre - margin), max(mean, centre + margin)
        return within({"mean": mean, "low": low, "high": high}, self.range)

    def p_value(self) -> float:
        """The level at which the interval just reaches zero."""
        from scipy.optimize import brentq  # slow to import

        if not self._errors:
            return math.nan
        size = abs(self._centre) * (self._centre * self.means.mean() > 0)
        if size == 0 or size >= self._margin(SMALLEST_P):
            return float(size == 0)
        exponent: Any = brentq(lambda x: self._margin(math.exp(x)) - size, math.log(SMALLEST_P), 0)
        return math.exp(exponent)

    def _margin(self, alpha: float) -> float:
        return math.hypot(*(stdtrit(count - 1, alpha / 2) * error for count, error in self._errors))

    @cached_property
    def _groups(self) -> int:
        return int(self.scored.any(0).sum())

    @cached_property
    def _centre(self) -> float:
        """The mean with the pseudo-examples, each of which weighs as much as a group."""
        mean, groups = float(self.means.mean()), self._groups
        return (groups * mean + sum(self.ends)) / (groups + 2) if groups > 1 else mean

    @cached_property
    def _errors(self) -> list[tuple[int, float]]:
        """The sample's size and the standard error, over seeds and then over groups."""
        errors, seeds, groups = [], len(self.seeds), self._groups
        if seeds > 1:
            errors.append((seeds, self.means.std(ddof=1) / math.sqrt(seeds)))
        if groups > 1:
            squares = np.square(groups * self.influence.mean(0)).sum()
            squares += groups * (self.means.mean() - self._centre) ** 2
            squares += sum((end - self._centre) ** 2 for end in self.ends)
            errors.append((groups + 2, math.sqrt(squares / (groups + 2) / (groups + 1))))
        return errors and [*errors, *self.other_errors]


def range_of(metric: str, values: Any = ()) -> Range:
    """A measure that we do not know is a share, unless its `values` say otherwise."""
    least, most = _RANGES.get(metric, SHARE)
    values = np.asarray(values, float)
    return (
        -math.inf if (values < least - ROUNDING).any() else least,
        math.inf if (values > most + ROUNDING).any() else most,
    )


def within(estimate: Mapping[str, Any], bounds: Range) -> Estimate:
    known = {k: estimate[k] for k in ("mean", "low", "high") if estimate[k] is not None}
    return {**estimate} | {k: float(min(max(x, bounds[0]), bounds[1])) for k, x in known.items()}


def balanced(scores: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Stand-ins whose mean and standard error are those of the scores' mean over classes."""
    groups = pd.Series(scores).groupby(classes)
    means, counts = groups.transform("mean"), groups.transform("count")
    weights = groups.count().sum() / (counts * groups.mean().count())
    return (groups.mean().mean() + (scores - means) * weights).to_numpy()


def _known(table: Table, metric: str, *keys: str) -> list[np.ndarray]:
    values = np.asarray(table[metric], float)
    known = ~np.isnan(values)
    return [values[known], *(np.asarray(table[key])[known] for key in keys)]


_RANGES: dict[str, Range] = {
    **dict.fromkeys(("loss", "entropy", "nnz"), (0, math.inf)),
    **dict.fromkeys(("parameters", "operations", "step_seconds"), (0, math.inf)),
    **dict.fromkeys(("threshold", "bertscore"), DIFFERENCE),
    **dict.fromkeys(("within", "between", "within_flat", "between_flat"), DIFFERENCE),
    "cider_d": (0, 10),
    **dict.fromkeys(("score", "lead", "effect", "cost", "cost_random"), UNBOUNDED),
    **dict.fromkeys(("removal", "removal_random", "removal_salience"), UNBOUNDED),
}


def negated(estimate: Estimate) -> Estimate:
    mean, low, high = (estimate[x] and -estimate[x] for x in ("mean", "high", "low"))
    return {"mean": mean, "low": low, "high": high}
