"""Test pairs with each variant's maps and caption."""

import io
import textwrap
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from PIL import Image

from ....report.look import ATTENTION, EVIDENCE, WIDE
from ....report.parts import Panel
from ....score.results import Results

FULL_WEIGHT = 0.5


def panels(results: Results) -> list[Panel]:
    examples, grid = results.detail("examples"), results.about["info"]["grid"]
    variants, ids = results.scored_variants, examples["id"].unique().tolist()
    columns = max(4, 1 + len(variants))
    figure = Figure((WIDE, len(ids) * (WIDE / columns / 2 + 0.4) + 0.3))
    cells = figure.subplots(len(ids), 1 + len(variants), squeeze=False)
    for example in examples.to_dict("records"):
        row, column = cells[ids.index(example["id"])], 1 + variants.index(example["variant"])
        if column == 1:
            _draw(row[0], example, grid, "evidence", example["reference"], 140 // columns)
        _draw(row[column], example, grid, "attention", example["caption"], 140 // columns)
    for axes, title in zip(cells[0], ["the truth", *map(results.label, variants)], strict=True):
        axes.set_title(title)
    caption = (
        "The first test pair of each kind, never the best-looking, with each variant's first seed. "
        "Blue frames mark the patches of the change. An orange frame's thickness is the weight on "
        "its patch, on one scale for all, so a map may be empty."
    )
    return [Panel(title="Where it looks", caption=caption, figure=figure, layout="wide")]


def _draw(
    axes: Axes, example: dict[Any, Any], grid: list[int], shown: str, text: str, wrap: int
) -> None:
    picture = Image.open(io.BytesIO(example["png"]))
    axes.imshow(picture, extent=(0, picture.width, picture.height, 0), interpolation="none")
    axes.set(xticks=[], yticks=[], frame_on=False)
    axes.set_xlabel(textwrap.fill(text, wrap, max_lines=2, placeholder="…"), size=8)
    height, width = picture.height / np.array(grid)
    for (side, row, column), weight in np.ndenumerate(example[shown].reshape(2, *grid)):
        corner = column * width + side * (picture.width - picture.height), row * height
        look = {"color": ATTENTION, "linewidth": 4 * min(1, weight / FULL_WEIGHT)}
        if shown == "evidence":
            look = {"color": EVIDENCE, "linewidth": 1.2 * (weight > 0)}
        if look["linewidth"] > 0.1:
            axes.add_artist(Rectangle(corner, width, height, fill=False, **look))
