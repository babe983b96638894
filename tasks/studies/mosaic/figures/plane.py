"""The focus map and the decision regions, for points of one or two dimensions."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Ellipse, Patch, Rectangle
from matplotlib.patheffects import withStroke

from ....core.results import Detail, Results
from ....report.look import COLOURS, HALF, INK, SMALL, WIDE, shorten
from ....report.parts import Panel
from ..distribution import Distribution
from ..settings import Info

COLUMNS = 5
_HALO = [withStroke(linewidth=2.2, foreground="white")]
_CAPTIONS = {
    1: (
        "The weight on the first of two segments, as each moves along the line.",
        "The answer for the same mosaics. Outlines mark where the mosaics of each class lie.",
    ),
    2: (
        "The weight that a point gets among average backgrounds. Named outlines are the foreground "
        "classes, and dashed ones the background. A dark class is one that the model overlooks.",
        "The answer with all the attention on that point. An overlooked class whose region covers "
        "the background is named by elimination.",
    ),
}


def plane_maps(results: Results[Info]) -> list[Panel]:
    if not results.has(Detail.PLANE):
        return []
    info, rows = results.info, results.detail(Detail.PLANE).to_dict("records")
    [dimensions] = info.segment_shape
    colours = [np.add(COLOURS[x % len(COLOURS)], 1) / 2 for x in range(len(info.classes))]

    focus = _maps(results, rows, "focus", cmap="cividis", vmin=0, vmax=1)
    focus.colorbar(focus.axes[0].images[0], ax=focus.axes, label="weight", aspect=30)
    palette = {"cmap": ListedColormap(colours), "vmin": -0.5, "vmax": len(colours) - 0.5}
    answer = _maps(results, rows, "answer", **palette)
    handles = [Patch(color=tuple(colour)) for colour in colours]
    answer.legend(handles, map(shorten, info.classes), loc="outside right upper")
    titles, layout = ("Focus map", "Decision regions"), "wide" if len(rows) > 1 else "half"
    return [
        Panel(title=title, caption=caption, figure=figure, layout=layout)
        for title, caption, figure in zip(
            titles, _CAPTIONS[dimensions], (focus, answer), strict=True
        )
    ]


def _maps(
    results: Results[Info], rows: list[dict[Any, Any]], column: str, **palette: Any
) -> Figure:
    info = results.info
    low, high = (np.resize(corner, 2) for corner in Distribution.of(info).frame())
    bands = math.ceil(len(rows) / COLUMNS)
    columns, width = math.ceil(len(rows) / bands), WIDE if len(rows) > 1 else HALF
    figure = Figure((width, 0.35 + bands * ((width - 0.9) / columns + 0.1)))
    panels = figure.subplots(bands, columns, sharex=True, sharey=True, squeeze=False).ravel()
    for axes, row in zip(panels, rows, strict=False):
        values = row[column].reshape(math.isqrt(len(row[column])), -1)
        extent = (low[0], high[0], low[1], high[1])
        axes.imshow(
            values, origin="lower", extent=extent, aspect="auto", interpolation="none", **palette
        )
        if column == "answer":  # borders, for those who cannot tell the colours apart
            for answer in np.unique(values)[1:]:
                axes.contour(values == answer, [0.5], origin="lower", extent=extent, colors="white")
        axes.set_title(f"{row['variant']}, seed {row['seed']}")
        _outline_classes(axes, info)
    for axes in panels[len(rows) :]:
        axes.remove()
    return figure


def _outline_classes(axes: Axes, info: Info) -> None:
    for name, low, high, is_box in _outlines(info):
        look = {"fill": False, "color": INK, "linewidth": 0.8, "path_effects": _HALO}
        look["linestyle"] = "-" if name else "--"
        centre, size = (low + high) / 2, high - low
        shape, anchor = (Rectangle, low) if is_box else (Ellipse, centre)
        axes.add_artist(shape(tuple(anchor), *size, **look))
        if name:
            place = {"xy": (centre[0], high[1]), "xytext": (0, 2), "textcoords": "offset points"}
            axes.annotate(shorten(name, 10), **place, ha="center", size=SMALL, path_effects=_HALO)


def _outlines(info: Info) -> Iterator[tuple[str, np.ndarray, np.ndarray, bool]]:
    """A name, or none for the background; the low and the high corner; whether it is a box."""
    foreground, background = (
        list(zip(*side.extents(), map(bool, side.widths.max(1)), strict=True))
        for side in Distribution.of(info)
    )
    for name, (low, high, is_box) in zip(info.classes, foreground, strict=True):
        if len(low) == 2:
            yield name, low, high, is_box
            continue
        for other_low, other_high, _ in background:  # the foreground comes first, or second
            for order in (1, -1):
                yield name, np.r_[low, other_low][::order], np.r_[high, other_high][::order], is_box
    yield from (("", low, high, is_box) for low, high, is_box in background if len(low) == 2)
