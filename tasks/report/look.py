"""The look that all figures share."""

from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from ..core.results import Results

INK, GREY = "#1f2430", "#6b7280"
COLOURS = matplotlib.color_sequences["petroff10"]  # apart under colour blindness too
MARKERS = "osD^vP*X<>hp"
DASHES = ("-", "--", ":")
EVIDENCE, ATTENTION = "#1f8fff", "#ffa90e"
HALF, WIDE = 5.4, 11.0  # widths in inches

STYLE: dict[Any, Any] = {
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.titlesize": 10,
    "figure.constrained_layout.use": True,
    "font.size": 9,
    "legend.frameon": False,
    "pdf.fonttype": 42,  # journals refuse the default, Type 3
    "svg.hashsalt": "sdc",  # the same figure gives the same bytes
    "text.color": INK,
    "text.parse_math": False,  # a class name with $ stays text
}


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
