"""A caption word by word, with each word's attention over the picture."""

import io
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from PIL import Image

from ..core.results import Detail, Results
from ..datasets.drawing import as_png
from .look import EVIDENCE, WIDE, shorten
from .parts import Panel

DEEPEST_VEIL = 0.8
PRINTED_ROWS = 6
KEY = (
    "The picture fades where there is less attention. A word in bold is scored: blue frames mark "
    "its evidence, and the figure is the share of the attention there."
)


@dataclass(frozen=True, kw_only=True)
class Word:
    text: str
    verdict: str  # empty unless the word is linked to a category
    veil: Image.Image  # white, with a pixel for each cell
    boxes_xywh: list[list[float]]

    @property
    def veil_png(self) -> bytes:
        return as_png(self.veil)


@dataclass(frozen=True, kw_only=True)
class Strip:
    variant: str
    seed: int
    example: int
    png: bytes
    words: list[Word]

    @property
    def picture(self) -> Image.Image:
        return Image.open(io.BytesIO(self.png))

    @property
    def shape(self) -> float:
        return self.picture.width / self.picture.height


def read_strips(results: Results) -> list[Strip]:
    return [
        Strip(
            variant=row["variant"],
            seed=row["seed"],
            example=row["id"],
            png=row["png"],
            words=[_word(row, place) for place in range(len(row["words"]))],
        )
        for row in results.detail(Detail.STRIPS).to_dict("records")
    ]


def strips_figure(results: Results, strips: list[Strip]) -> Panel:
    """The first example, as each variant captions it."""
    shown = [strip for strip in strips if strip.example == strips[0].example][:PRINTED_ROWS]
    columns = max(8, *(len(strip.words) for strip in shown))
    row_height = WIDE / columns / shown[0].shape + 0.35
    figure = Figure((WIDE, row_height * len(shown)))
    figure.set_layout_engine("none")
    for row, strip in enumerate(shown):
        bottom, height = 1 - (row + 1) / len(shown), 1 / len(shown)
        label = results.label(strip.variant).replace(" ", "\n")
        figure.text(
            0.02, bottom + height * 0.6, label, rotation=90, ha="center", va="center", size=7
        )
        for column, word in enumerate(strip.words):
            place = 0.04 + 0.96 * column / columns, bottom + height * 0.3 / row_height
            axes = figure.add_axes((*place, 0.91 / columns, height * (1 - 0.35 / row_height)))
            veil = word.veil.resize(strip.picture.size, Image.Resampling.NEAREST)
            seen = Image.alpha_composite(strip.picture.convert("RGBA"), veil.convert("RGBA"))
            axes.imshow(seen, extent=(0, 1, 1, 0), aspect=1 / strip.shape, interpolation="none")
            for x, y, width, tall in word.boxes_xywh:
                axes.add_artist(Rectangle((x, y), width, tall, fill=False, color=EVIDENCE, lw=1.5))
            look = {"ha": "center", "va": "top", "size": 8, "weight": 700 if word.verdict else 400}
            axes.text(0.5, 1.04, f"{shorten(word.text, 12)} {word.verdict}", **look)
            axes.set_axis_off()
    return Panel(title="Each word", caption=KEY, figure=figure, layout="wide")


def _word(row: dict[Any, Any], place: int) -> Word:
    attention, evidence = row["attention"][place], row["evidence"][place]
    opacity = 255 * DEEPEST_VEIL * (1 - attention / (attention.max() or 1))
    pixels = np.stack([np.full_like(opacity, 255), opacity], -1).reshape(*row["grid"], 2)
    verdict = f"{attention @ evidence:.0%}" if evidence.any() else "absent"
    return Word(
        text=row["words"][place],
        verdict=verdict if row["linked"][place] else "",
        veil=Image.fromarray(pixels.round().astype(np.uint8)),
        boxes_xywh=row["boxes"][place].reshape(-1, 4).tolist(),
    )
