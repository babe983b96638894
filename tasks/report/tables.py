"""Results as rows of text, for the page and the terminal alike."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from ..core.results import Results
from ..metrics.intervals import estimate
from .parts import Published, Table

ABSENT, MARGIN = "–", " ± "
TITLES = {
    "ft": "FT",
    "ft_chance": "chance",
    "cosine_chance": "cosine chance",
    "nnz": "NNZ",
    "accuracy_oracle": "oracle",
    "accuracy_uniform": "uniform",
    "accuracy_masked": "masked",
    **{f"bleu_{n}": f"BLEU-{n}" for n in (1, 2, 3, 4)},
    "rouge_l": "ROUGE-L",
    "cider_d": "CIDEr-D",
    "meteor": "METEOR",
    "bertscore": "BERTScore",
    "unmatched_rate": "unmatched",
}
BRIEF_METRICS = ("accuracy", "ft", "ft_chance", "mass")
MAIN_METRICS = (*BRIEF_METRICS, "cosine", "cosine_chance")
CEILING = "Bayes rule (ceiling)"
NOT_PERCENTAGES = ("nnz", "dist", "entropy", "loss", "threshold", "peak")


def results_table(
    results: Results, split: str, metrics: Sequence[str], published: Published | None = None
) -> Table:
    """A row for each variant, with a column from the paper after each metric that it gives."""
    paper = published.values if published and published.split == split else {}
    columns = {"variant": list(map(results.label, results.summary)), "seeds": _seed_counts(results)}
    titles = list(columns)
    for metric in metrics:
        columns[metric] = _estimates(results, split, metric)
        titles.append(title_of(metric))
        values = [paper.get(variant, {}).get(metric) for variant in results.summary]
        if any(value is not None for value in values):
            columns[f"published {metric}"] = [format_value(metric, value) for value in values]
            titles.append("paper")
    rows = [list(row) for row in zip(*columns.values(), strict=True)]
    ceiling = results.conclusions.get("ceiling") if split == "test" else None
    if ceiling and "ft" in metrics:
        rows.append([CEILING, *(format_value(x, ceiling.get(x)) for x in list(columns)[1:])])
    return Table(titles, rows)


def titled_table(results: Results, titles: Mapping[str, str]) -> Table:
    """Test results, for a mapping of each metric to its column's title."""
    header, rows = results_table(results, "test", [*titles])
    return Table([*header[:2], *titles.values()], rows)


def overview_table(results: Results, metrics: Sequence[str] = BRIEF_METRICS) -> Table:
    """The test results, of every case if the experiment is a sweep."""
    if not results.cases:
        return results_table(results, "test", metrics)
    tables = {value: results_table(case, "test", metrics) for value, case in results.cases.items()}
    rows = [[x[0], str(value), *x[1:]] for value, table in tables.items() for x in table.rows]
    first, *others = next(iter(tables.values())).header
    return Table([first, f"data.{results.about['swept']}", *others], rows)


def compared_metrics(results: Results) -> list[str]:
    """Without evidence, that is accuracy alone."""
    found = [*results.differences.values()]
    return [x for x in found[0] if x == "accuracy" or any(own[x]["pairs"] for own in found)]


def differences_table(results: Results) -> Table:
    header, rows, metrics = ["variant", "pairs"], [], compared_metrics(results)
    for title in map(title_of, metrics):
        header += [title, f"{title} p", f"{title} is"]
    for variant, found in results.differences.items():
        cells = [cell for x in metrics for cell in format_difference(x, found[x])]
        rows.append([results.label(variant), str(found["accuracy"]["pairs"]), *cells])
    return Table(header, rows)


def contrasts_table(title: str, contrasts: Mapping[str, Mapping[str, Any]]) -> Table:
    """For one family of `differences.settle`, in accuracy."""
    rows = [[k, str(x["pairs"]), *format_difference("accuracy", x)] for k, x in contrasts.items()]
    return Table([title, "seeds", "points", "p", "it is"], rows)


def estimates_by_variant(
    results: Results, runs: pd.DataFrame, count: str, metrics: Sequence[str]
) -> list[list[str]]:
    """From a row for each run: each variant's label, its mean `count`, and its estimates."""
    return [
        [
            results.label(variant),
            f"{own[count].mean():.0f}",
            *(format_estimate(metric, estimate(own[metric])) for metric in metrics),
        ]
        for variant in results.scored_variants
        if len(own := runs.loc[runs["variant"] == variant])
    ]


def splits_table(results: Results) -> Table:
    pairs = [(split, x) for x in ("accuracy", "ft") for split in ("train", "validation", "test")]
    header = ["variant", *(f"{split} {TITLES.get(metric, metric)}" for split, metric in pairs)]
    columns = [map(results.label, results.summary), *(_estimates(results, *x) for x in pairs)]
    return Table(header, [list(row) for row in zip(*columns, strict=True)])


def parameter_count(results: Results, variant: str) -> str:
    return f"{results.mean(variant, 'parameters'):.0f}"


def title_of(metric: str) -> str:
    """A metric of the reference captions is titled by its table."""
    metric = metric.removeprefix("reference_")
    return TITLES.get(metric, metric)


def format_value(metric: str, value: float | None) -> str:
    if value is None or math.isnan(value):
        return ABSENT
    return f"{value:z.2f}" if metric in NOT_PERCENTAGES else f"{100 * value:z.1f}"


def format_p(p: float | None) -> str:
    return ABSENT if p is None else f"{p:.3f}" if p >= 0.001 else "<0.001"


def format_estimate(metric: str, estimate: Mapping[str, Any]) -> str:
    mean, high = estimate["mean"], estimate["high"]
    if high is None or metric.endswith("_chance"):
        return format_value(metric, mean)
    return f"{format_value(metric, mean)}{MARGIN}{format_value(metric, high - mean)}"


def format_difference(metric: str, found: Mapping[str, Any]) -> list[str]:
    return [format_estimate(metric, found), format_p(found["p"]), found["verdict"] or "unsettled"]


def _estimates(results: Results, split: str, metric: str) -> list[str]:
    return [format_estimate(metric, entry[split][metric]) for entry in results.summary.values()]


def _seed_counts(results: Results) -> list[str]:
    """Such as "3", or "2 (+1 diverged)"."""
    cells = []
    for entry in results.summary.values():
        lost = [f" (+{n} {status})" for status, n in entry["runs"].items() if n and status != "ok"]
        cells.append(f"{entry['runs']['ok']}{''.join(lost)}")
    return cells
