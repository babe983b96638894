"""Attention that knows less than the model's, and whether the model's beats it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from .intervals import CONFIDENCE, settle
from .measures import score_queries

COMPARED = ("ft", "mass", "cosine")
TOP_SHARE = 20 / 196
RESAMPLES = 2000
RIVALS = {
    "flat": "flat attention",
    "centre": "the centre prior",
    "other": "another image's attention",
}
BLIND_RIVALS = ("flat", "centre")  # those that see no picture
BASELINES = {**RIVALS, "top20": "top-20", "random20": "random-20"}


def top_count(segments: int) -> int:
    return max(1, round(TOP_SHARE * segments))


def score_top(attention: np.ndarray, evidence: np.ndarray) -> dict[str, np.ndarray]:
    """Equal weight on the largest cells, averaged over all the ways to break a tie.

    So flat attention gives the expected scores of as many cells drawn at random.
    """
    count = top_count(attention.shape[-1])
    least = np.sort(attention)[:, -count, None]
    above, tied = attention > least, attention == least
    chosen = above + tied * (count - above.sum(-1, keepdims=True)) / tied.sum(-1, keepdims=True)
    total = np.where(evidence.any(-1), evidence.sum(-1, dtype=float), np.nan)
    mass = np.where(np.isnan(total), np.nan, (chosen * evidence).sum(-1) / count)
    return {"ft": mass, "mass": mass, "cosine": mass * np.sqrt(count / total)}


def score_borrowed(
    attention: np.ndarray, evidence: np.ndarray, example: np.ndarray, kind: np.ndarray
) -> dict[str, np.ndarray]:
    """Each query with the attention of the next example that has its kind, or else of any."""
    lender = _next_example(example)
    for own in (np.flatnonzero(kind == x) for x in np.unique(kind)):
        if len(set(example[own])) > 1:
            lender[own] = own[_next_example(example[own])]
    scores = score_queries(attention[lender], evidence)
    return {name: np.where(example[lender] == example, np.nan, scores[name]) for name in COMPARED}


def _next_example(example: np.ndarray) -> np.ndarray:
    """The first query of the next example, in a ring. Examples are in order."""
    return np.searchsorted(example, example, side="right") % max(len(example), 1)


def score_rivals(evidence: np.ndarray, centre_prior: Sequence[float]) -> dict[str, np.ndarray]:
    """Such as `flat_mass`, for each row of the evidence."""
    maps = {"flat": 1.0, "centre": centre_prior}
    scores = {
        k: score_queries(np.broadcast_to(x, evidence.shape), evidence) for k, x in maps.items()
    }
    return {f"{rival}_{name}": scores[rival][name] for rival in BLIND_RIVALS for name in COMPARED}


def leads_over_rivals(queries: pd.DataFrame | None) -> dict[str, Any]:
    """Over those that the table has scores of."""
    if queries is None:
        return {}
    return {x: compare_with_baseline(queries, x) for x in RIVALS if f"{x}_mass" in queries}


def compare_with_baseline(queries: pd.DataFrame, baseline: str) -> dict[str, dict[str, Any]]:
    """variant -> metric -> its lead over the column `<baseline>_<metric>`, on the same queries.

    There is an interval over seeds, and one over resampled examples. A verdict needs both.
    """
    found: dict[str, dict[str, Any]] = {str(x): {} for x in queries["variant"].unique()}
    for metric in COMPARED:
        leads = queries.assign(lead=queries[metric] - queries[f"{baseline}_{metric}"])
        parts = [leads.loc[leads["variant"] == x].dropna(subset="lead") for x in found]
        by_variant = dict(zip(found, parts, strict=True))
        over_seeds = settle({k: x.groupby("seed")["lead"].mean() for k, x in by_variant.items()})
        for variant, lead in over_seeds.items():
            low, high = _resample(by_variant[variant])
            if low is None or high is None or low <= 0 <= high:
                lead["verdict"] = None
            found[variant][metric] = lead | {"examples_low": low, "examples_high": high}
    return found


def _resample(leads: pd.DataFrame) -> tuple[float, float] | tuple[None, None]:
    """A percentile bootstrap of the mean over seeds. An example's queries are drawn together."""
    if leads["id"].nunique() < 2:
        return None, None
    groups = leads.groupby(["id", "seed"])["lead"]
    sums, counts = (x.unstack(fill_value=0).to_numpy(float) for x in (groups.sum(), groups.size()))
    random, means = np.random.default_rng(0), []
    for _ in range(RESAMPLES):
        times = np.bincount(random.integers(len(sums), size=len(sums)), minlength=len(sums))
        totals, sizes = times @ sums, times @ counts
        means.append(np.mean(totals[sizes > 0] / sizes[sizes > 0]))
    low, high = np.quantile(means, [(1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2])
    return float(low), float(high)
