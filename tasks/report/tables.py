"""Results as rows of text, for the page and the terminal alike."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from ..core.results import Results
from ..metrics.comparisons import Comparison
from ..metrics.intervals import Measurement
from .numbers import (
    ABSENT,
    DIFFERENCE_COLUMNS,
    format_difference,
    format_estimate,
    format_value,
    title_of,
)
from .parts import Published, Table

BRIEF_METRICS = ("accuracy", "accuracy_constant", "ft", "ft_chance", "mass")
MAIN_METRICS = (*BRIEF_METRICS, "cosine", "cosine_chance")
CEILING = "Bayes rule (ceiling)"


def interval_note(*found: Results) -> str:
    """What the intervals of these results count."""
    if all(x.seeds_alone for x in found):
        return "95% intervals over seeds alone"
    seeds = {x["runs"]["ok"] for own in found for case in own.parts for x in case.summary.values()}
    if seeds - {0} == {1}:
        return "95% intervals over test examples alone, as there is one seed"
    note = "95% intervals over seeds and test examples"
    note += " (with one seed, over examples alone)" * (1 in seeds)
    return note + "".join(
        {f" (in {x.seeds_alone}, over seeds alone)" for x in found if x.seeds_alone}
    )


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


def constant_row(results: Results, metrics: Sequence[str]) -> list[str]:
    """The best constant caption, under `results_table`'s header."""
    constant = results.conclusions["constant"]
    return ["best constant", ABSENT, *(format_value(x, constant.get(x)) for x in metrics)]


def leading_metrics(results: Results) -> list[str]:
    """List the study's own main metrics, without those that this data does not have."""
    return [x for x in results.study.settings.Score.LEADING if results.runs[x].notna().any()]


def with_leading(results: Results, metrics: Sequence[str]) -> list[str]:
    """Put the study's own main metrics in the place of those of the attention."""
    own = leading_metrics(results)
    return ["accuracy", "accuracy_constant", *own] if own else [*metrics]


def overview_table(results: Results, metrics: Sequence[str] = BRIEF_METRICS) -> Table:
    """The test results, of every case if the experiment is a sweep."""
    metrics = with_leading(results, metrics)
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


def comparisons(results: Results) -> list[Comparison]:
    """Each variant less the baseline, under their labels."""
    less = results.differences and results.label(results.about["baseline"])
    return [
        found[metric] | {"map": results.label(variant), "less": less, "metric": metric}
        for variant, found in results.differences.items()
        for metric in compared_metrics(results)
    ]


def contrasts_table(title: str, contrasts: Mapping[str, Mapping[str, Any]]) -> Table:
    """For one family of `comparisons.significance`, in accuracy."""
    rows = [[k, str(x["pairs"]), *format_difference(x)] for k, x in contrasts.items()]
    return Table([title, "seeds", *DIFFERENCE_COLUMNS], rows)


def estimates_by_variant(
    results: Results, examples: pd.DataFrame, metrics: Sequence[str]
) -> list[list[str]]:
    """From rows of a detail: each variant's label, its mean count of them, and its estimates."""
    return [
        [
            results.label(variant),
            f"{(own['n'].sum() if 'n' in own else len(own)) / own['seed'].nunique():.0f}",
            *(format_estimate(x, Measurement.of(own, x).estimate()) for x in metrics),
        ]
        for variant in results.scored_variants
        if len(own := examples.loc[examples["variant"] == variant])
    ]


def splits_table(results: Results) -> Table:
    pairs = [(split, x) for x in ("accuracy", "ft") for split in ("train", "validation", "test")]
    header = ["variant", *(f"{split} {title_of(metric)}" for split, metric in pairs)]
    columns = [map(results.label, results.summary), *(_estimates(results, *x) for x in pairs)]
    return Table(header, [list(row) for row in zip(*columns, strict=True)])


def parameter_count(results: Results, variant: str) -> str:
    return f"{results.mean(variant, 'parameters'):.0f}"


def _estimates(results: Results, split: str, metric: str) -> list[str]:
    return [format_estimate(metric, results.estimate(x, metric, split)) for x in results.summary]


def _seed_counts(results: Results) -> list[str]:
    """Such as "3", or "2 (+1 diverged)"."""
    cells = []
    for entry in results.summary.values():
        lost = [f" (+{n} {status})" for status, n in entry["runs"].items() if n and status != "ok"]
        cells.append(f"{entry['runs']['ok']}{''.join(lost)}")
    return cells
