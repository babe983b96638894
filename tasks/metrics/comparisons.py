"""Each variant's estimates, and which differences between variants or maps are significant."""

import math
from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from .intervals import ALPHA, Estimate, Measurement

COMPARED = ("accuracy", "ft", "mass")
COMPARED_MAPS = ("mass", "ft", "average_precision", "removal")

Name = TypeVar("Name")
Comparison = dict[str, Any]  # map, less, metric, mean, low, high, pairs (of seeds), p and verdict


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
    differences: Mapping[tuple[str, str], Measurement], metric: str, least_seeds: int
) -> list[Comparison]:
    """One family of tests. Each difference is of a pair's first map or variant, less its second."""
    tested = significance(differences, least_seeds).items()
    return [{"map": own, "less": other, "metric": metric, **x} for (own, other), x in tested]


def compare_variants(
    runs: pd.DataFrame, queries: pd.DataFrame, baseline: str, roles: Mapping[str, str | None]
) -> dict[str, dict[str, Comparison]]:
    """variant -> metric -> its difference from the baseline. Both tables are of the test split.

    The variants of one role are one family of tests, so a control costs the contenders nothing.
    """
    others = [variant for variant in roles if variant != baseline]
    comparisons: dict[str, dict[str, Comparison]] = {variant: {} for variant in others}
    for metric in COMPARED:
        measured = by_variant(runs, metric, queries)
        for role in {*roles.values()}:
            family = (x for x in others if roles[x] == role)
            differences = {(x, baseline): measured[x] - measured[baseline] for x in family}
            for found in compare(differences, metric, least_seeds=2):
                comparisons[found["map"]][metric] = found
    return comparisons


def compare_maps(tables: Mapping[str, pd.DataFrame]) -> list[Comparison]:
    """Every pair of maps, on the examples that both have. A metric's pairs are one family."""
    found = []
    for metric in COMPARED_MAPS:
        scored = {name: _scored(x, metric) for name, x in tables.items() if metric in x}
        differences = {}
        for first, second in combinations(scored, 2):
            own, other = (
                Measurement.of(_shared(scored[x], scored[y]), metric)
                for x, y in ((first, second), (second, first))
            )
            if len((difference := own - other).seeds):
                differences[first, second] = difference
        found += compare(differences, metric, least_seeds=1)
    return found


def _scored(table: pd.DataFrame, metric: str) -> dict[str, np.ndarray]:
    known = table[metric].notna().to_numpy()
    return {x: table[x].to_numpy()[known] for x in (metric, "name", "seed", "group") if x in table}


def _shared(own: dict[str, np.ndarray], other: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    names = {*other["name"]}
    is_shared = np.array([x in names for x in own["name"]], bool)
    return {column: x[is_shared] for column, x in own.items()}


def significance(family: Mapping[Name, Measurement], least_seeds: int = 2) -> dict[Name, Estimate]:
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
