"""Attention against flat attention, by the object's size and by its category."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from ....core.results import Results
from ....report.look import GREY, HALF, TALL, add_legend, in_percent, mark_style, shorten
from ....report.parts import Panel
from ..settings import Info
from .tables import scored_words

CATEGORIES_SHOWN = 12


def panels(results: Results[Info]) -> list[Panel]:
    words = scored_words(results)
    if words.empty:
        return []
    commonest = words["category"].value_counts().index[:CATEGORIES_SHOWN].tolist()
    sizes = words["size"].cat.remove_unused_categories().cat.categories.tolist()
    size_note = "A word's size is the share of the picture under its largest box."
    return [
        _by_group(results, words, "size", sizes, size_note),
        _by_group(results, words, "category", commonest, "The categories that are named most."),
    ]


def _by_group(
    results: Results[Info], words: pd.DataFrame, key: str, names: list[str], note: str
) -> Panel:
    figure = Figure((HALF, TALL))
    axes, lead = figure.subplots(), words.assign(lead=words["mass"] - words["flat_mass"])
    runs = lead.groupby([key, "variant", "seed"], observed=True)["lead"].mean().reset_index()
    leads = runs.pivot_table("lead", key, "variant", observed=True).reindex(names)
    variants = [variant for variant in results.scored_variants if variant in leads]
    for number, variant in enumerate(variants):
        places = np.arange(len(names)) + 0.5 * ((number + 0.5) / len(variants) - 0.5)
        axes.scatter(
            leads[variant],
            places,
            s=12,
            label=results.label(variant),
            **mark_style(results, variant),
        )
    axes.axvline(0, color=GREY, linewidth=0.8, linestyle="--")
    axes.set_yticks(range(len(names)), map(shorten, names))
    axes.set(xlabel="mass, less that of flat attention", ylim=(len(names) - 0.5, -0.5))
    in_percent(axes, "x")
    add_legend(figure)
    return Panel(title=f"Mass by {key}", caption=f"Means over seeds. {note}", figure=figure)
