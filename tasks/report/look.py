"""The look that all figures share."""

import math
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from ..core.results import Results

INK, GREY = "#1f2430", "#6b7280"
COLOURS = matplotlib.color_sequences["petroff10"]  # apart under colour blindness too
MARKERS = "osD^vP*X<>hp"
DASHES = ("-", "--", ":")
EVIDENCE, ATTENTION = "#1f8fff", "#ffa90e"
HALF, WIDE = 3.3, 6.9  # inches: one column of a paper, and two
TALL = 2.6  # of a plot in one column
SMALL = 6.5  # points, the least type

STYLE: dict[Any, Any] = {
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.titlesize": 8,
    "figure.constrained_layout.use": True,
    "figure.constrained_layout.w_pad": 0.07,
    "font.size": 7.5,
    "legend.frameon": False,
    "legend.fontsize": 7,
    "legend.handlelength": 1.6,
    "legend.handletextpad": 0.5,
    "legend.columnspacing": 1.0,
    "lines.linewidth": 1.2,
    "lines.markersize": 4,
    "pdf.fonttype": 42,  # journals refuse the default, Type 3
    "svg.hashsalt": "sdc",  # the same figure gives the same bytes
    "text.color": INK,
    "text.parse_math": False,  # a class name with $ stays text
}


def add_legend(figure: Figure) -> None:
    """Of the first axes: above them, in as many columns as fit. The figure grows to hold it."""
    handles, labels = figure.axes[0].get_legend_handles_labels()
    labels = [shorten(x, 40) for x in labels]
    width, height = figure.get_size_inches()
    fitting = int(width / (0.35 + 0.06 * max(map(len, labels), default=0)))
    rows = math.ceil(len(labels) / max(fitting, 1)) or 1
    columns = math.ceil(len(labels) / rows) or 1
    figure.legend(handles, labels, loc="outside upper center", ncols=columns)
    figure.set_size_inches(width, height + 0.15 * rows)


def line_style(results: Results, variant: str) -> dict[str, Any]:
    index = list(results.summary).index(variant)
    dashes = DASHES[index // 5 % len(DASHES)]
    colour = COLOURS[index % len(COLOURS)]
    return {"color": colour, "linestyle": dashes, "label": results.label(variant)}


def in_percent(axes: Axes, which: str) -> None:
    for name in which:
        getattr(axes, f"{name}axis").set_major_formatter(lambda x, _: f"{100 * x:g}%")
        getattr(axes, f"{name}axis").set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))


def mark_style(results: Results, variant: str) -> dict[str, Any]:
    index = list(results.summary).index(variant)
    return {"color": COLOURS[index % len(COLOURS)], "marker": MARKERS[index % len(MARKERS)]}


def shorten(name: str, limit: int = 24) -> str:
    """A user's name as a label. The tables have it whole."""
    return name if len(name) <= limit else f"{name[: limit - 1]}…"
