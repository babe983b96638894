"""The figures that every study gets."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from ..core.results import Detail, Results
from ..core.settings import unswept
from ..metrics.intervals import Estimate
from .findings import listing
from .look import (
    GREY,
    HALF,
    INK,
    TALL,
    WIDE,
    add_legend,
    in_percent,
    line_style,
    mark_style,
    shorten,
)
from .numbers import TITLES, title_of
from .parts import Panel
from .tables import compared_metrics, leading_metrics

WIDE_RANGE = 8  # values that span this factor get a logarithmic axis


def accuracy_against_ft(results: Results) -> Panel:
    figure = Figure((HALF, TALL))
    axes = figure.subplots()
    runs = results.runs.query("split == 'test' and status == 'ok'")
    for variant in results.scored_variants:
        look, label = mark_style(results, variant), results.label(variant)
        seeds = runs.loc[runs["variant"] == variant]
        axes.scatter(seeds["ft"], seeds["accuracy"], s=8, alpha=0.55, linewidths=0, **look)
        mean = results.mean(variant, "ft"), results.mean(variant, "accuracy")
        axes.scatter(*mean, s=36, edgecolors=INK, linewidths=0.6, label=label, zorder=3, **look)
    axes.axline((1, 1), slope=1, color=GREY, linewidth=0.8, linestyle="--")
    axes.axvline(runs["ft_chance"].mean(), color=GREY, linewidth=0.8, linestyle=":")
    lowest = max(0, min(0.9, runs["accuracy"].min() - 0.05))
    axes.set(xlabel="FT", ylabel="accuracy", xlim=(0, 1.03), ylim=(lowest, 1 + (1 - lowest) / 25))
    in_percent(axes, "xy")
    add_legend(figure)
    return Panel(
        title="Accuracy against FT",
        caption="Large marks are means and small ones are seeds. Left of the dashed line, a model "
        "is right more often than it looks at the evidence. The dotted line is chance FT.",
        figure=figure,
    )


def learning_curves(results: Results) -> Panel:
    figure = Figure((WIDE, 2.0))
    curves = results.detail(Detail.CURVES)
    titles = {
        "train_loss": "training loss",
        "train_accuracy": "training accuracy",
        "validation_accuracy": "validation accuracy",
        "validation_ft": "validation FT",
    }
    titles = {k: x for k, x in titles.items() if k in curves and curves[k].notna().any()}
    [row] = figure.subplots(1, len(titles), squeeze=False)
    for axes, (column, title) in zip(row, titles.items(), strict=True):
        for variant in results.scored_variants:
            seeds = curves.loc[curves["variant"] == variant]
            by_seed = seeds.pivot(index="epoch", columns="seed", values=column).astype(float)
            mean = by_seed.interpolate("index").mean(axis=1)
            axes.plot(mean, marker="o" if len(mean) == 1 else "", **line_style(results, variant))
        axes.set(title=title, xlabel="epoch")
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
        if column != "train_loss":
            in_percent(axes, "y")
    add_legend(figure)
    return Panel(
        title="Learning curves",
        caption="Means over seeds; a run that stopped early keeps its last value."
        + (
            " FT is only watched here: it plays no part in the search."
            if "validation_ft" in titles
            else ""
        ),
        figure=figure,
        layout="wide",
    )


def paired_differences(results: Results) -> Panel:
    baseline, columns = results.about["baseline"], {}
    for metric in compared_metrics(results):
        found = [x[metric] for x in results.differences.values()]
        columns[TITLES.get(metric, metric)] = [(x, bool(x["verdict"])) for x in found]
    names = [*map(results.label, results.differences)]
    return Panel(
        title="Each variant against the baseline",
        caption=f"Each variant less {baseline}, with 95% intervals. A mark is filled only if the "
        "difference is significant after Holm's correction. A test takes two seeds.",
        figure=forest(names, columns, f"points above {baseline}"),
        layout="wide",
    )


def forest(
    names: Sequence[str], columns: Mapping[str, Sequence[tuple[Estimate | None, bool]]], unit: str
) -> Figure:
    """Differences side by side. Each column has one for every name, and whether to fill it."""
    figure = Figure((WIDE, 0.8 + 0.17 * len(names)))
    [cells] = figure.subplots(1, len(columns), sharey=True, squeeze=False)
    for axes, (title, column) in zip(cells, columns.items(), strict=True):
        axes.update_datalim([(-1, 0), (1, 0)])  # or a trifle would fill the plot
        for row, (found, filled) in enumerate(column):
            ends = [found and found[x] for x in ("mean", "low", "high")]
            mean, low, high = 100 * np.array(ends, float)
            axes.plot([low, high], [row, row], color=INK, linewidth=1.2)
            axes.plot(mean, row, "o", color=INK, mfc=INK if filled else "white", clip_on=False)
        axes.axvline(0, color=GREY, linewidth=0.8, linestyle="--")
        axes.set(title=title, xlabel=unit)
    cells[0].set_yticks(range(len(names)), [shorten(name, 40) for name in names])
    cells[0].set_ylim(len(names) - 0.5, -0.5)
    return figure


def sweep_curves(results: Results) -> Panel:
    swept, values, cases = results.about["swept"], list(results.cases), results.cases.values()
    first = results.cases[values[0]]
    figure, metrics = Figure((WIDE, 2.4)), [*(leading_metrics(results) or ["ft"]), "accuracy"]
    for axes, metric in zip(figure.subplots(1, len(metrics)), metrics, strict=True):
        for variant in first.summary:
            found = [case.summary[variant]["test"][metric] for case in cases]
            _band(axes, values, found, line_style(first, variant) | mark_style(first, variant))
        if all(ceilings := [case.conclusions.get("ceiling", {}) for case in cases]):
            ceiling = [x[metric] for x in ceilings]
            axes.plot(values, ceiling, "_-.", color=INK, linewidth=1, label="Bayes rule")
        if metric == "ft":
            chance = [case.runs.query("split == 'test'")["ft_chance"].mean() for case in cases]
            axes.plot(values, chance, "_:", color=GREY, linewidth=1, label="chance")
        _sweep_axes(axes, swept, values, metric)
    add_legend(figure)
    title = listing([*map(title_of, metrics)])
    return Panel(
        title=f"{title[0].upper()}{title[1:]} against {swept}",
        caption="On the test set. Lines are means over seeds, and bands their 95% intervals.",
        figure=figure,
        layout="wide",
    )


def parameter_curves(results: Results) -> Iterator[Panel]:
    """Of a plug-in's parameters: the one that is swept, and each that is searched."""
    if swept := results.about["train"].get("sweep"):
        yield _swept_parameter(results, swept)
    if results.has(Detail.SEARCH):
        for name, tried in results.detail(Detail.SEARCH).groupby("parameter", sort=False):
            yield _searched_parameter(results, str(name), tried)


def _swept_parameter(results: Results, swept: str) -> Panel:
    values, figure = sorted(results.about["train"]["parameters"][swept]), Figure((WIDE, 2.0))
    at = {variant: x.get("at") for variant, x in results.about["variants"].items()}
    for axes, metric in zip(figure.subplots(1, 3), ("mass", "ft", "accuracy"), strict=True):
        for variant in dict.fromkeys(map(unswept, at)):
            own = sorted((x for x in at if unswept(x) == variant), key=lambda x: at[x] or 0)
            found, look = [results.estimate(x, metric) for x in own], line_style(results, own[0])
            if own == [variant]:  # it has no such parameter
                _band(axes, values, found * len(values), look | {"linestyle": "--"})
            else:
                label = look["label"].replace(own[0].removeprefix(variant), "")
                _band(axes, values, found, look | {"label": label, "marker": "o"})
        _sweep_axes(axes, swept, values, metric)
    add_legend(figure)
    return Panel(
        title=f"Mass, FT and accuracy against {swept}",
        caption="On the test set. Lines are means over seeds, and bands their 95% intervals. "
        f"A dashed line is a variant with no {swept}.",
        figure=figure,
        layout="wide",
    )


def _searched_parameter(results: Results, name: str, tried: pd.DataFrame) -> Panel:
    metric, figure = results.study.settings.Train.SELECTED_ON, Figure((HALF, TALL))
    axes, values = figure.subplots(), [*map(str, results.about["train"]["parameters"][name])]
    for variant, own in tried.groupby("variant", sort=False):
        runs = own.groupby(["value", "seed"])[f"validation_{metric}"]
        best = (runs.min() if metric == "loss" else runs.max()).astype(float)
        look = line_style(results, str(variant)) | mark_style(results, str(variant))
        axes.plot(best.groupby("value").mean().reindex(values).to_numpy(), **look)
    axes.set_xticks(range(len(values)), [*map(shorten, values)])
    axes.set(xlabel=name, ylabel=f"validation {metric}")
    if metric == "accuracy":
        in_percent(axes, "y")
    add_legend(figure)
    return Panel(
        title=f"The search for {name}",
        caption="Means over seeds, each at its best of the other searched settings. The tables "
        "have each seed's best run on validation.",
        figure=figure,
    )


def _band(
    axes: Axes, values: Sequence[float], found: Sequence[Estimate], look: Mapping[str, Any]
) -> None:
    mean, low, high = (np.array([x[k] for x in found], float) for k in ("mean", "low", "high"))
    axes.plot(values, mean, **look)
    axes.fill_between(values, low, high, color=look["color"], alpha=0.15, linewidth=0)


def _sweep_axes(axes: Axes, swept: str, values: Sequence[float], metric: str) -> None:
    if 0 < WIDE_RANGE * values[0] <= values[-1]:
        axes.set_xscale("log")
        axes.minorticks_off()
    axes.set_xticks(values, [f"{value:g}" for value in values])
    axes.set(xlabel=swept, ylabel=TITLES.get(metric, metric), ylim=(0, 1.03))
    in_percent(axes, "y")
