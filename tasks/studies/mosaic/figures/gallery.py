"""Test mosaics with the attention drawn on them, for each of the four outcomes."""

import math
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from ....report.findings import by_gap
from ....report.parts import Panel
from ....report.plots import GREY, INK, WIDE
from ....score.results import Results
from .plots import OUTCOMES

EVIDENCE, ATTENTION = "#1f8fff", "#ffa90e"
ROWS = 2
LABELLED_SEGMENTS = 16  # with more, the weights are not written out

_IMAGES_KEY = (
    "The blue frame marks the foreground. Each image fades with less attention, and its weight "
    "is in the corner, in orange for the largest."
)
_POINTS_KEY = (
    "Dots are the segments, and the blue ring marks the foreground. An orange disc's area is "
    "that segment's attention. Crosses are the means of the foreground classes."
)


def galleries(results: Results) -> list[Panel]:
    """One for each variant, from its first seed. The one in the headline comes first."""
    examples, info = results.detail("examples"), results.about["info"]
    variants = [variant for variant in by_gap(results) if variant in set(examples["variant"])]
    panels = []
    for variant in variants:
        rows = examples.loc[examples["variant"] == variant].to_dict("records")
        seed = rows[0]["seed"]
        key = _IMAGES_KEY if "pools" in info else _POINTS_KEY
        panel = Panel(
            title=f"Where {variant} looks",
            caption=f"The first test mosaics of each outcome, for seed {seed}. {key}",
            figure=_draw_outcomes([row for row in rows if row["seed"] == seed], info),
            layout="folded" if panels else "wide",
            format="png",
        )
        panels.append(panel)
    return panels


def _draw_outcomes(examples: list[dict[Any, Any]], info: dict[str, Any]) -> Figure:
    figure = Figure((WIDE, 5.6))
    figure.set_layout_engine("none")
    spacing = {"left": 0.01, "right": 0.99, "top": 0.93, "bottom": 0.06, "hspace": 0.16}
    grid = figure.subplots(ROWS, len(OUTCOMES), gridspec_kw={**spacing, "wspace": 0.08})
    draw = _draw_images if "pools" in info else _draw_points
    for column, (outcome, meaning) in zip(grid.T, OUTCOMES.items(), strict=True):
        column[0].set_title(meaning)
        found = [example for example in examples if example["outcome"] == outcome]
        for axes, example in zip(column, found, strict=False):
            draw(axes, example, info)
            label, answer = (info["classes"][example[name]] for name in ("label", "prediction"))
            axes.set(xticks=[], yticks=[], xlabel=f"label {label}, predicted {answer}")
        for axes in column[len(found) :]:
            axes.set_axis_off()
        if not found:
            column[0].text(0.5, 0.5, "none among the\nexamples kept", ha="center", color=GREY)
    return figure


def _draw_images(axes: Axes, example: dict[Any, Any], info: dict[str, Any]) -> None:
    channels, height, width = info["segment_shape"]
    attention = example["attention"]
    images = example["segments"].reshape(-1, height, width, channels) / 255
    strength = 0.4 + 0.6 * attention / attention.max()
    columns = math.ceil(math.sqrt(len(images)))
    rows = math.ceil(len(images) / columns)
    canvas = np.ones((rows, height, columns, width, 3))
    for place, image in enumerate(images):
        row, column = divmod(place, columns)
        canvas[row, :, column] = 1 - strength[place] * (1 - image)
        if len(images) <= LABELLED_SEGMENTS:
            fill = ATTENTION if attention[place] == attention.max() else "white"
            plate = {"facecolor": fill, "linewidth": 0, "pad": 1.2, "alpha": 0.9}
            weight = f"{attention[place]:.2f}"
            axes.text(column + 0.07, row + 0.07, weight, va="top", size=7.5, color=INK, bbox=plate)
    picture = canvas.reshape(rows * height, columns * width, 3).clip(0, 1)
    axes.imshow(picture, extent=(0, columns, rows, 0), interpolation="nearest")
    axes.vlines(range(1, columns), 0, rows, color="white", linewidth=1.5)
    axes.hlines(range(1, rows), 0, columns, color="white", linewidth=1.5)
    row, column = divmod(int(example["evidence"].argmax()), columns)
    frame = Rectangle((column, row), 1, 1, fill=False, color=EVIDENCE, linewidth=3, zorder=4)
    axes.add_patch(frame).set_clip_on(False)
    axes.spines[:].set_visible(False)


def _draw_points(axes: Axes, example: dict[Any, Any], info: dict[str, Any]) -> None:
    points = _in_plane(example["segments"].reshape(info["segments"], -1))
    means = _in_plane(np.array(info["foreground_means"]))
    axes.scatter(*points.T, s=900 * example["attention"], color=ATTENTION, alpha=0.7, linewidths=0)
    axes.scatter(*means.T, marker="+", color=GREY, linewidths=0.8)
    axes.scatter(*points.T, s=8, color=INK)
    foreground = points[example["evidence"].argmax()]
    axes.scatter(*foreground, s=130, facecolors="none", edgecolors=EVIDENCE, linewidths=2)
    for name, mean in zip(info["classes"], means, strict=True):
        axes.annotate(name, mean, (0, -20), textcoords="offset points", ha="center", color=GREY)
    axes.update_datalim(_in_plane(np.array(info["background_means"])))  # one frame for all
    axes.margins(0.14)
    axes.spines[:].set(visible=True, color="#d9dce3")


def _in_plane(points: np.ndarray) -> np.ndarray:
    """The first two coordinates; a line lies at height zero."""
    return np.pad(points, ((0, 0), (0, 1)))[:, :2]
