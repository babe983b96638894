"""Test examples with the attention drawn on them: cards for the page, and one figure to print."""

import io
from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from PIL import Image

from ..core.results import Detail, Results
from ..metrics.outcomes import OUTCOMES
from .look import ATTENTION, EVIDENCE, GREY, INK, WIDE, shorten
from .parts import Panel

LABELLED_SEGMENTS = 16  # with more, the weights are not written out
DEEPEST_VEIL = 0.6
LARGE_WIDTH = 500  # pixels; such a drawing gets two columns, or its detail would be lost
KEY = (
    "A blue frame marks the evidence. A segment fades with less attention, and orange marks the "
    "largest weight. Where there is room, each weight is in its segment's corner."
)


@dataclass(frozen=True, kw_only=True)
class Segment:
    region_xywh: list[float]
    veil: float
    weight: str  # as written on it, if at all
    is_top: bool
    is_evidence: bool


@dataclass(frozen=True, kw_only=True)
class Card:
    variant: str
    seed: int
    example: int
    outcome: str
    label: str
    prediction: str
    png: bytes
    segments: list[Segment]

    @property
    def is_large(self) -> bool:
        return Image.open(io.BytesIO(self.png)).width >= LARGE_WIDTH


def cards(results: Results) -> list[Card]:
    classes = results.info.classes
    return [
        Card(
            variant=row["variant"],
            seed=row["seed"],
            example=row["id"],
            outcome=row["outcome"],
            label=classes[row["label"]],
            prediction=classes[row["prediction"]],
            png=row["png"],
            segments=_segments(row["regions"].reshape(-1, 4), row["attention"], row["evidence"]),
        )
        for row in results.detail(Detail.GALLERY).to_dict("records")
    ]


def gallery_figure(results: Results, cards: list[Card]) -> Panel:
    """The first card of each variant and outcome."""
    variants = list(dict.fromkeys(card.variant for card in cards))
    height = 2.5 * len(variants) + 0.3
    figure = Figure((WIDE, height))
    figure.set_layout_engine("none")
    margins = {"left": 0.04, "right": 0.99, "top": 1 - 0.3 / height, "bottom": 0.3 / height}
    grid = figure.subplots(len(variants), len(OUTCOMES), squeeze=False, gridspec_kw=margins)
    first = {(card.variant, card.outcome): card for card in reversed(cards)}
    for row, variant in zip(grid, variants, strict=True):
        for axes, outcome in zip(row, OUTCOMES, strict=True):
            axes.set(xticks=[], yticks=[], frame_on=False, box_aspect=1)
            if card := first.get((variant, outcome)):
                _draw(axes, card)
            else:
                axes.text(0.5, 0.5, "none among the\nexamples kept", ha="center", color=GREY)
        row[0].set_ylabel(results.label(variant))
    for axes, meaning in zip(grid[0], OUTCOMES.values(), strict=True):
        axes.set_title(meaning)
    return Panel(title="Gallery", caption=KEY, figure=figure, layout="wide")


def _segments(regions: np.ndarray, attention: np.ndarray, evidence: np.ndarray) -> list[Segment]:
    least, top = attention.min(), attention.max()
    return [
        Segment(
            region_xywh=region.tolist(),
            veil=DEEPEST_VEIL * float(1 - weight / (top or 1)),
            weight=f"{weight:.2f}" if len(regions) <= LABELLED_SEGMENTS else "",
            is_top=weight == top > least,  # a flat map has no peak
            is_evidence=share > 0,
        )
        for region, weight, share in zip(regions, attention, evidence, strict=True)
    ]


def _draw(axes: Axes, card: Card) -> None:
    picture = Image.open(io.BytesIO(card.png))
    axes.imshow(picture, extent=(0, 1, 1, 0), interpolation="none", aspect="auto")
    axes.set_box_aspect(picture.height / picture.width)
    axes.set_xlabel(f"label {shorten(card.label, 12)}, predicted {shorten(card.prediction, 12)}")
    for segment in card.segments:
        x, y, width, height = segment.region_xywh
        veil = {"facecolor": (1, 1, 1, segment.veil), "edgecolor": "#d9dce3"}
        axes.add_artist(Rectangle((x, y), width, height, **veil))
        if segment.is_evidence:
            frame = {
                "fill": False,
                "color": EVIDENCE,
                "linewidth": 3,
                "zorder": 4,
                "clip_on": False,
            }
            axes.add_artist(Rectangle((x, y), width, height, **frame))
        if segment.weight:
            fill, weight = (ATTENTION, "bold") if segment.is_top else ("white", "normal")
            look = {"va": "top", "size": 7.5, "color": INK, "weight": weight}
            plate = {"facecolor": fill, "linewidth": 0, "pad": 1.2, "alpha": 0.9}
            axes.text(x + 0.025, y + 0.025, segment.weight, bbox=plate, **look)
