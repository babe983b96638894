"""The figures that every study gets, and the look that they share."""

from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from ..score.results import Results
from .parts import Panel

INK, GREY = "#1f2430", "#6b7280"
COLOURS = matplotlib.color_sequences["petroff10"]  # apart under colour blindness too
MARKERS = "osD^vP*X<>h"
DASHES = ("-", "--", ":")
HALF, WIDE = 5.4, 11.0  # widths in inches

STYLE: dict[Any, Any] = {
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.titlesize": 10,
    "figure.constrained_layout.use": True,
    "font.size": 9,
    "legend.frameon": False,
    "svg.hashsalt": "sdc",  # the same figure gives the same bytes
    "text.color": INK,
    "text.parse_math": False,  # a class name with $ stays text
}


def line_style(results: Results, variant: str) -> dict[str, Any]:
    index = list(results.summary).index(variant)
    dashes = DASHES[index // 5 % len(DASHES)]
    return {"color": COLOURS[index % len(COLOURS)], "linestyle": dashes, "label": variant}


def in_percent(axes: Axes, which: str) -> None:
    for name in which:
        getattr(axes, f"{name}axis").set_major_formatter(lambda x, _: f"{100 * x:g}%")
        getattr(axes, f"{name}axis").set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))


def accuracy_against_ft(results: Results) -> Panel:
    figure = Figure((HALF, 3.9))
    axes = figure.subplots()
    runs = results.runs.query("split == 'test' and status == 'ok'")
    for index, variant in enumerate(results.scored_variants):
        look = {
            "color": line_style(results, variant)["color"],
            "marker": MARKERS[index % len(MARKERS)],
        }
        seeds = runs.loc[runs["variant"] == variant]
        axes.scatter(seeds["ft"], seeds["accuracy"], s=14, alpha=0.55, linewidths=0, **look)
        mean = results.mean(variant, "ft"), results.mean(variant, "accuracy")
        axes.scatter(*mean, s=70, edgecolors=INK, linewidths=0.6, label=variant, zorder=3, **look)
    axes.axline((1, 1), slope=1, color=GREY, linewidth=0.8, linestyle="--")
    axes.axvline(runs["ft_chance"].mean(), color=GREY, linewidth=0.8, linestyle=":")
    lowest = max(0, min(0.9, runs["accuracy"].min() - 0.05))
    axes.set(xlabel="FT", ylabel="accuracy", xlim=(0, 1.03), ylim=(lowest, 1 + (1 - lowest) / 25))
    in_percent(axes, "xy")
    figure.legend(loc="outside right upper")
    return Panel(
        title="Accuracy against FT",
        caption="Large marks are means and small ones are seeds. Left of the dashed line, a model "
        "is right more often than it looks at the evidence. The dotted line is chance FT.",
        figure=figure,
    )


def learning_curves(results: Results) -> Panel:
    figure = Figure((WIDE, 3.1))
    curves = results.detail("curves")
    titles = {
        "train_loss": "training loss",
        "validation_accuracy": "validation accuracy",
        "validation_ft": "validation FT",
    }
    for axes, (column, title) in zip(figure.subplots(1, 3), titles.items(), strict=True):
        for variant in results.scored_variants:
            seeds = curves.loc[curves["variant"] == variant]
            by_seed = seeds.pivot(index="epoch", columns="seed", values=column).astype(float)
            mean = by_seed.interpolate("index").mean(axis=1)
            axes.plot(mean, marker="o" if len(mean) == 1 else "", **line_style(results, variant))
        axes.set(title=title, xlabel="epoch")
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
        if column != "train_loss":
            in_percent(axes, "y")
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside right upper")
    return Panel(
        title="Learning curves",
        caption="Means over seeds; a run that stopped early keeps its last value. FT is only "
        "watched here: it plays no part in training or in the search.",
        figure=figure,
        layout="wide",
    )
