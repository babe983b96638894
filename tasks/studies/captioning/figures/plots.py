"""Attention against its baselines: overall, by the object's size and by its category."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ....core.results import Results
from ....metrics.rivals import BASELINES, RIVALS
from ....report.look import GREY, HALF, INK, WIDE, in_percent, mark_style, shorten
from ....report.parts import Panel
from ....report.tables import title_of
from ..settings import Info
from .tables import by_seed, scored_words

CATEGORIES_SHOWN = 12


def panels(results: Results[Info]) -> list[Panel]:
    words = scored_words(results)
    if words.empty:
        return []
    commonest = words["category"].value_counts().index[:CATEGORIES_SHOWN].tolist()
    sizes = words["size"].cat.remove_unused_categories().cat.categories.tolist()
    size_note = "A word's size is the share of the picture under its largest box."
    return [
        _leads(results),
        _by_group(results, words, "size", sizes, size_note),
        _by_group(results, words, "category", commonest, "The categories that are named most."),
    ]


def _leads(results: Results[Info]) -> Panel:
    leads = results.conclusions["leads"]
    variants = list(leads["flat"])
    figure = Figure((WIDE, len(RIVALS) * (0.55 + 0.26 * len(variants)) + 0.3))
    grid = figure.subplots(len(RIVALS), 3, sharex="col", sharey=True)
    for row, baseline in zip(grid, RIVALS, strict=True):
        for axes, metric in zip(row, leads[baseline][variants[0]], strict=True):
            for place, variant in enumerate(variants):
                _draw_lead(axes, place, leads[baseline][variant][metric])
            axes.axvline(0, color=GREY, linewidth=0.8, linestyle="--")
            axes.set_title(f"{title_of(metric)}, less that of {BASELINES[baseline]}")
    grid[0, 0].set_yticks(range(len(variants)), map(results.label, variants))
    grid[0, 0].set_ylim(len(variants) - 0.5, -0.5)
    for axes in grid[-1]:
        axes.set_xlabel("points")
    return Panel(
        title="Does the attention beat the baselines?",
        caption="On the same words. The thin line is the 95% interval over seeds, and the band is "
        "that over resampled test images. A mark is filled only if both leave out zero, the first "
        "after Holm's correction.",
        figure=figure,
        layout="wide",
    )


def _draw_lead(axes: Axes, place: int, lead: dict) -> None:
    names = ("mean", "low", "high", "examples_low", "examples_high")
    mean, *ends = 100 * np.array([lead[name] for name in names], float)
    axes.plot(ends[2:], [place] * 2, color="#8fc1ee", linewidth=8, solid_capstyle="butt")
    axes.plot(ends[:2], [place] * 2, color=INK, linewidth=1.2)
    fill = INK if lead["verdict"] else "white"
    axes.plot(mean, place, "o", color=INK, markerfacecolor=fill, markersize=5)


def _by_group(
    results: Results[Info], words: pd.DataFrame, key: str, names: list[str], note: str
) -> Panel:
    figure = Figure((HALF, 3.9))
    axes, runs = figure.subplots(), by_seed(words, key)
    runs["lead"] = runs["mass"] - runs["flat_mass"]
    leads = runs.pivot_table("lead", key, "variant", observed=True).reindex(names)
    variants = [variant for variant in results.scored_variants if variant in leads]
    for number, variant in enumerate(variants):
        places = np.arange(len(names)) + 0.5 * ((number + 0.5) / len(variants) - 0.5)
        axes.scatter(
            leads[variant],
            places,
            s=22,
            label=results.label(variant),
            **mark_style(results, variant),
        )
    axes.axvline(0, color=GREY, linewidth=0.8, linestyle="--")
    axes.set_yticks(range(len(names)), map(shorten, names))
    axes.set(xlabel="mass, less that of flat attention", ylim=(len(names) - 0.5, -0.5))
    in_percent(axes, "x")
    figure.legend(loc="outside upper center", ncols=min(len(variants), 4))
    return Panel(title=f"Mass by {key}", caption=f"Means over seeds. {note}", figure=figure)
