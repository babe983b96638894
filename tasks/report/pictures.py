"""The report's parts for classifiers of whole pictures. `scoring.pictures` makes their tables."""

import io
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from PIL import Image

from ..core.results import Detail, Results
from ..datasets.settings import PictureInfo
from .look import ATTENTION, EVIDENCE, INK, SMALL, WIDE, shorten
from .parts import Exhibit, Panel
from .tables import titled_table

DEEPEST_VEIL, DEEPEST_TINT = 0.85, 0.7
WRONG = "#b3261e"
BESIDE_BASELINES = {
    "mass": "mass",
    "flat_mass": "flat",
    "centre_mass": "centre prior",
    "ft": "FT",
    "centre_ft": "centre prior's FT",
}


def source_of_features(data: Mapping[str, Any]) -> str:
    """From an experiment's `data` settings, to follow "seen through"."""
    if not data["backbone"]:
        return "convolutions trained with the model"
    weights = {"hub": "pretrained weights", "random": "random weights"}.get(data["weights"])
    state = "fine-tuned" if data.get("fine_tune") else "frozen"
    return f"a {state} {data['backbone']} with {weights or data['weights']}"


def has_evidence(results: Results) -> bool:
    return not math.isnan(results.mean(results.scored_variants[0], "mass"))


def baseline_exhibits(results: Results) -> list[Exhibit]:
    if not has_evidence(results):
        return []
    note = (
        "In %. The centre prior is the training set's mean evidence, and sees no test picture. "
        "These maps differ in sharpness, so they decide no verdict."
    )
    table = titled_table(results, BESIDE_BASELINES)
    return [Exhibit(title="Beside the baselines", note=note, table=table)]


def maps_over_pictures(results: Results[PictureInfo]) -> Panel:
    examples, variants = results.detail(Detail.EXAMPLES), results.contenders
    info, count = results.info, examples["id"].nunique()
    figure, cells = picture_table(["the truth", *variants], count)
    left, top, width, height = info.extent_xywh
    grey = Image.open(io.BytesIO(examples["png"].iloc[0])).mode == "L"
    for example in examples.loc[examples["variant"].isin(variants)].to_dict("records"):
        row, column = 1 + variants.index(example["variant"]), example["id"]
        truth, said = (shorten(info.classes[int(example[x])], 14) for x in ("label", "prediction"))
        right = example["label"] == example["prediction"]
        attention, evidence = (example[x].reshape(info.grid) for x in ("attention", "evidence"))
        if row == 1:
            show_picture(cells[0, column], example["png"], truth)
            _frame(cells[0, column], evidence, np.array(info.extent_xywh))
        axes = cells[row, column]
        show_picture(axes, example["png"], said if right else f"× {said}", INK if right else WRONG)
        veil = _overlay(attention / (attention.max() or 1), grey)
        axes.imshow(veil, extent=(left, left + width, top + height, top), interpolation="none")
        axes.set(xlim=(0, 1), ylim=(1, 0))
    caption = (
        "The first test pictures, never the best-looking, with each variant's first seed. A cell "
        f"{'is more orange with more' if grey else 'fades with less'} attention. "
        "Blue frames the evidence, and × marks a wrong answer."
    )
    return Panel(title="The variants side by side", caption=caption, figure=figure, layout="wide")


def picture_table(names: list[str], columns: int) -> tuple[Figure, np.ndarray]:
    """A named row of cells for each name."""
    height = len(names) * (WIDE / 8 + 0.12)
    figure = Figure((WIDE, height))
    figure.set_layout_engine("none")
    margins = {"left": 0.03, "right": 1, "top": 1, "bottom": 0.17 / height, "wspace": 0.05}
    cells = figure.subplots(len(names), columns, squeeze=False, gridspec_kw=margins)
    for axes, name in zip(cells[:, 0], names, strict=True):
        axes.set_ylabel(shorten(name, 16), size=SMALL)
    return figure, cells


def show_picture(axes: Axes, png: bytes, text: str = "", colour: str = INK) -> None:
    picture = Image.open(io.BytesIO(png)).convert("RGB")
    axes.imshow(picture, extent=(0, 1, 1, 0), interpolation="none")
    axes.set(xticks=[], yticks=[], frame_on=False)
    axes.set_xlabel(text, size=SMALL, color=colour, labelpad=2)


def _overlay(shares: np.ndarray, grey: bool) -> np.ndarray:
    """RGBA. On a black ground a white veil would look like attention, so grey ones are tinted."""
    colour, opacity = (
        (ATTENTION, DEEPEST_TINT * shares) if grey else ("white", DEEPEST_VEIL * (1 - shares))
    )
    return np.dstack([np.full((*shares.shape, 3), to_rgb(colour)), opacity])


def _frame(axes: Axes, evidence: np.ndarray, extent_xywh: np.ndarray) -> None:
    if evidence.any():
        cells, cell = np.argwhere(evidence)[:, ::-1], extent_xywh[2:] / evidence.shape[::-1]
        corner, size = extent_xywh[:2] + cell * cells.min(0), cell * (np.ptp(cells, axis=0) + 1)
        axes.add_artist(Rectangle(corner, *size, fill=False, color=EVIDENCE, linewidth=1.4))
