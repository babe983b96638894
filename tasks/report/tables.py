"""Results as rows of text, for the page and the terminal alike."""

from collections.abc import Sequence
from typing import NamedTuple

from ..score.results import Results
from .parts import Published

ABSENT = "–"
TITLES = {
    "ft": "FT",
    "ft_chance": "chance",
    "cosine_chance": "cosine chance",
    "nnz": "NNZ",
    "accuracy_oracle": "oracle",
    "accuracy_uniform": "uniform",
    "accuracy_masked": "masked",
}
BRIEF_METRICS = ("accuracy", "ft", "ft_chance", "mass")
MAIN_METRICS = (*BRIEF_METRICS, "cosine", "cosine_chance")
NOT_PERCENTAGES = ("nnz", "dist", "entropy", "loss")


class Table(NamedTuple):
    header: list[str]
    rows: list[list[str]]


def results_table(
    results: Results, split: str, metrics: Sequence[str], published: Published | None = None
) -> Table:
    """A row for each variant, with a column from the paper after each metric that it gives."""
    paper = published.values if published and published.split == split else {}
    columns = {"variant": list(results.summary), "seeds": _seed_counts(results)}
    titles = list(columns)
    for metric in metrics:
        columns[metric] = _estimates(results, split, metric)
        titles.append(TITLES.get(metric, metric))
        values = [paper.get(variant, {}).get(metric) for variant in results.summary]
        if any(value is not None for value in values):
            columns[f"published {metric}"] = [format_value(metric, value) for value in values]
            titles.append("paper")
    return Table(titles, [list(row) for row in zip(*columns.values(), strict=True)])


def splits_table(results: Results) -> Table:
    pairs = [(split, x) for x in ("accuracy", "ft") for split in ("train", "validation", "test")]
    header = ["variant", *(f"{split} {TITLES.get(metric, metric)}" for split, metric in pairs)]
    columns = [results.summary, *(_estimates(results, split, metric) for split, metric in pairs)]
    return Table(header, [list(row) for row in zip(*columns, strict=True)])


def format_value(metric: str, value: float | None) -> str:
    if value is None:
        return ABSENT
    return f"{value:.2f}" if metric in NOT_PERCENTAGES else f"{100 * value:.1f}"


def _estimates(results: Results, split: str, metric: str) -> list[str]:
    cells = []
    for entry in results.summary.values():
        mean, high = entry[split][metric]["mean"], entry[split][metric]["high"]
        cell = format_value(metric, mean)
        if high is not None and not metric.endswith("_chance"):
            cell += f" ± {format_value(metric, high - mean)}"
        cells.append(cell)
    return cells


def _seed_counts(results: Results) -> list[str]:
    """Such as "3", or "2 (+1 diverged)"."""
    cells = []
    for entry in results.summary.values():
        lost = [f" (+{n} {status})" for status, n in entry["runs"].items() if n and status != "ok"]
        cells.append(f"{entry['runs']['ok']}{''.join(lost)}")
    return cells
