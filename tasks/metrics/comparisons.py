"""Each variant's estimates, and which differences between variants are significant."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from .intervals import ALPHA, Estimate, Measurement

COMPARED = ("accuracy", "ft", "mass")


def summarise(runs: pd.DataFrame, queries: pd.DataFrame, metrics: Sequence[str]) -> dict[str, Any]:
    """Of one variant: the count of seeds in each status, and estimates from the ok ones."""
    statuses = list(runs.drop_duplicates("seed")["status"])
    entry: dict[str, Any] = {"runs": {x: statuses.count(x) for x in ("ok", "diverged", "failed")}}
    for split, rows in runs.groupby("split", sort=False):
        sound, own = rows.loc[rows["status"] == "ok"], queries.loc[queries["split"] == split]
        entry[str(split)] = {x: Measurement.of(sound, x, own).estimate() for x in metrics}
    return entry


def by_variant(
    table: pd.DataFrame, metric: str, queries: pd.DataFrame | None = None
) -> dict[str, Measurement]:
    queries = table if queries is None else queries
    return {
        str(variant): Measurement.of(rows, metric, queries.loc[queries["variant"] == variant])
        for variant, rows in table.groupby("variant", sort=False)
    }


def compare(
    runs: pd.DataFrame, queries: pd.DataFrame, baseline: str, roles: Mapping[str, str | None]
) -> dict[str, dict[str, Estimate]]:
    """variant -> metric -> its difference from the baseline. Both tables are of the test split.

    The variants of one role are one family of tests, so a control costs the contenders nothing.
    """
    others = [variant for variant in roles if variant != baseline]
    comparisons: dict[str, dict[str, Estimate]] = {variant: {} for variant in others}
    for metric in COMPARED:
        measured = by_variant(runs, metric, queries)
        for role in {*roles.values()}:
            family = {x: measured[x] - measured[baseline] for x in others if roles[x] == role}
            for variant, found in significance(family).items():
                comparisons[variant][metric] = found
    return comparisons


def significance(family: Mapping[str, Measurement], least_seeds: int = 2) -> dict[str, Estimate]:
    """Each difference's mean and interval, with Holm's p and a verdict.

    One seed says nothing of how a method varies, but is all that there is of one set of maps.
    """
    plain = [x.p_value() if len(x.seeds) >= least_seeds else math.nan for x in family.values()]
    adjusted, found = holm(np.array(plain)).tolist(), {}
    for (name, difference), p in zip(family.items(), adjusted, strict=True):
        estimate, verdict = difference.estimate(), None
        if p < ALPHA:  # Holm's p is never below the plain one, so 0 is outside
            verdict = "higher" if estimate["mean"] > 0 else "lower"
        pairs = len(difference.seeds)
        found[name] = estimate | {"pairs": pairs, "p": None if math.isnan(p) else p}
        found[name]["verdict"] = verdict
    return found


def holm(p_values: np.ndarray) -> np.ndarray:
    """Holm's step-down adjustment. A NaN is no test, and stays."""
    count = np.count_nonzero(~np.isnan(p_values))
    order, adjusted = np.argsort(p_values)[:count], p_values.copy()
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(count, 0, -1))
    return np.minimum(adjusted, 1)
