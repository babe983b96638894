"""Means over seeds with Student's t intervals, and differences paired by seed."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtr, stdtrit

CONFIDENCE = 0.95
COMPARED = ("accuracy", "ft", "mass")
ROUNDING = 1e-9  # a smaller difference is none


def estimate(values: pd.Series) -> dict[str, float | None]:
    """The mean and its interval. One value has no interval, and none has no mean."""
    known = values.dropna().to_numpy(dtype=float)
    count = len(known)
    mean = float(known.mean()) if count else None
    if mean is None or count == 1:
        return {"mean": mean, "low": None, "high": None}
    margin = float(stdtrit(count - 1, (1 + CONFIDENCE) / 2) * known.std(ddof=1) / math.sqrt(count))
    return {"mean": mean, "low": mean - margin, "high": mean + margin}


def summarise(runs: pd.DataFrame, metrics: Sequence[str]) -> dict[str, Any]:
    """For each variant: the count of seeds in each status, and estimates from the ok ones."""
    summary = {}
    for variant, rows in runs.groupby("variant", sort=False):
        statuses = list(rows.drop_duplicates("seed")["status"])
        entry: dict[str, Any] = {
            "runs": {x: statuses.count(x) for x in ("ok", "diverged", "failed")}
        }
        for split, part in rows.groupby("split", sort=False):
            sound = part.loc[part["status"] == "ok"]
            entry[str(split)] = {metric: estimate(sound[metric]) for metric in metrics}
        summary[variant] = entry
    return summary


def compare(runs: pd.DataFrame, baseline: str) -> dict[str, dict[str, Any]]:
    """variant -> metric -> the test difference, its interval, Holm's p and a verdict.

    The variants of one metric are one family of tests. A seed counts if both its runs are ok.
    """
    test = runs.loc[runs["split"] == "test"]
    others = [variant for variant in test["variant"].unique() if variant != baseline]
    comparisons: dict[str, dict[str, Any]] = {variant: {} for variant in others}
    for metric in COMPARED:
        by_seed = test.pivot(index="seed", columns="variant", values=metric)
        for variant, found in settle({x: by_seed[x] - by_seed[baseline] for x in others}).items():
            comparisons[variant][metric] = found
    return comparisons


def settle(family: Mapping[str, pd.Series]) -> dict[str, dict[str, Any]]:
    """Each difference, given by seed -> its mean and interval, Holm's p and a verdict."""
    differences = [x.dropna().mask(lambda x: x.abs() <= ROUNDING, 0) for x in family.values()]
    adjusted, found = holm(np.array([p_value(x) for x in differences])).tolist(), {}
    for name, values, p in zip(family, differences, adjusted, strict=True):
        verdict = None
        if p < 1 - CONFIDENCE:  # Holm's p is never below the plain one, so 0 is outside
            verdict = "higher" if values.mean() > 0 else "lower"
        test = {"pairs": len(values), "p": None if math.isnan(p) else p, "verdict": verdict}
        found[name] = estimate(values) | test
    return found


def holm(p_values: np.ndarray) -> np.ndarray:
    """Holm's step-down adjustment. A NaN is no test, and stays."""
    count = np.count_nonzero(~np.isnan(p_values))
    order, adjusted = np.argsort(p_values)[:count], p_values.copy()
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(count, 0, -1))
    return np.minimum(adjusted, 1)


def p_value(differences: pd.Series) -> float:
    """Of Student's two-sided paired test."""
    if len(differences) < 2:
        return math.nan
    mean, error = differences.mean(), differences.std() / math.sqrt(len(differences))
    if error == 0:
        return float(mean == 0)
    return float(2 * stdtr(len(differences) - 1, -abs(mean) / error))
