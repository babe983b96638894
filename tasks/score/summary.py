"""Means over seeds, with Student's t intervals."""

import math
from collections.abc import Sequence
from typing import Any

import pandas as pd
from scipy.special import stdtrit

CONFIDENCE = 0.95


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
