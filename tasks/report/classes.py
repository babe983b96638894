"""FT by class, which shows a class that a model names by elimination and never looks at."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from ..core.results import Detail, Results
from ..metrics.intervals import Measurement
from .look import HALF, INK, TALL, WIDE, in_percent, shorten
from .numbers import format_estimate
from .parts import Exhibit, Panel, Table

WORST = "worst class of each seed"
ANNOTATED, NAMED = 20, 60  # with more classes, a figure has no room for values, or for names


def class_exhibit(results: Results) -> Exhibit:
    by_seed, names = _by_seed(results)
    examples, columns = results.detail(Detail.CLASSES), []
    for variant in results.scored_variants:
        own = examples.loc[examples["variant"] == variant]
        means = own.groupby(["seed", "label"])["ft"].transform("mean")
        is_least = means == means.groupby(own["seed"]).transform("min")
        worst = own["label"] == own["label"].where(is_least).groupby(own["seed"]).transform("min")
        parts = [*(own.loc[own["label"] == x] for x in by_seed.columns[:-1]), own.loc[worst]]
        columns.append([format_estimate("ft", Measurement.of(x, "ft").estimate()) for x in parts])
    header = ["class", *map(results.label, results.scored_variants)]
    table = Table(header, [list(row) for row in zip(names, *columns, strict=True)])
    note = "FT on the test set, in %."
    return Exhibit(title="Classes", note=note, table=table, folded=True)


def class_figure(results: Results) -> Panel:
    (by_seed, names), variants = _by_seed(results), results.scored_variants
    means = by_seed.groupby("variant").mean().loc[variants].to_numpy(float)
    narrow = len(names) <= 7
    figure = Figure((HALF if narrow else WIDE, max(TALL * narrow, 1.1 + 0.17 * len(variants))))
    axes = figure.subplots()
    cells = axes.pcolormesh(means, cmap="cividis", vmin=0, vmax=1)
    labels = [*map(shorten, names[:-1]), "worst"]
    shown = range(len(names)) if len(names) <= NAMED else [len(names) - 1]
    tilt = {"rotation": 40, "ha": "right"} if sum(map(len, labels)) > 32 else {}
    axes.set_xticks(np.add(shown, 0.5), [labels[x] for x in shown], rotation_mode="anchor", **tilt)
    axes.set_yticks(np.arange(len(variants)) + 0.5, map(results.label, variants))
    axes.axvline(len(names) - 1, color="white", linewidth=4)
    axes.invert_yaxis()
    axes.spines[:].set_visible(False)
    for (row, column), mean in np.ndenumerate(means):
        if len(names) <= ANNOTATED and np.isfinite(mean):
            ink = INK if mean > 0.55 else "white"
            axes.text(
                column + 0.5, row + 0.5, f"{100 * mean:.0f}", ha="center", va="center", color=ink
            )
    in_percent(figure.colorbar(cells).ax, "y")
    return Panel(
        title="FT by class",
        caption="Means over seeds, in %. Seeds may overlook different classes, so the last column "
        "takes each seed's worst. A class near zero can still be named, by elimination.",
        figure=figure,
        layout="half" if narrow else "wide",
    )


def _by_seed(results: Results) -> tuple[pd.DataFrame, list[str]]:
    """A row for each run, a column for each class and one for the worst, and their names."""
    examples = results.detail(Detail.CLASSES)
    ft = examples.groupby(["variant", "seed", "label"])["ft"].mean().unstack()
    names = [results.info.classes[label] for label in ft.columns]
    return ft.assign(worst=ft.min(axis=1)).droplevel("seed"), [*names, WORST]
