"""Masks as people save them -> evidence. Which values are the object is decided for a whole set."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import ImageOps

from ...core.errors import InputError
from ..evidence import evidence_from_mask, name_values
from ..picture import open_picture
from ..values import ROUNDING
from .arrays import Arrays

SAMPLE = 200  # masks from which the rule is read
VOID = 255  # among labels, as in Pascal VOC
SOFT_LEVELS = 8  # more greys than that are smoothed edges
_SAY_WHICH = "Say which is the object with --object VALUE (in Python, `objects=`)."


class Marked(NamedTuple):
    """One example's evidence."""

    size_hw: Sequence[float] | None
    on: Callable[[tuple[int, int]], np.ndarray]  # a grid -> the share of each cell


@dataclass(frozen=True)
class Evidence:
    place: str
    count: int
    read: Callable[[int], Marked]
    names: Sequence[str] | None
    notes: Sequence[str]  # how it was read
    labels: Sequence[str | None] | None = None  # the kind of object, if only one was kept


class Rule(NamedTuple):
    about: str
    shares: Callable[[np.ndarray], np.ndarray]
    allows: Callable[[np.ndarray], np.ndarray]


def from_masks(masks: Arrays, objects: Sequence[int]) -> Evidence:
    """`objects` are the values that mark the evidence, if the user gave any."""

    def name(index: int) -> str:
        return f"{masks.place}, {masks.names[index] if masks.names else f'example {index}'}"

    def pixels(index: int) -> np.ndarray:
        mask = masks.read(index)
        if mask.ndim == 3 and 1 in (mask.shape[0], mask.shape[-1]):
            mask = mask[0] if len(mask) == 1 else mask[..., 0]
        if mask.ndim > 2 or not mask.ndim * mask.size or mask.dtype.kind not in "biuf":
            found = f"{[*mask.shape]} of {mask.dtype.name}"
            raise InputError(f"{name(index)}: a mask is numbers, [height, width], not {found}.")
        return np.atleast_2d(mask)

    sample = spread_over(masks.count, SAMPLE)
    values = np.unique(np.concatenate([_values(pixels(index)) for index in sample]))
    rule = _given(objects) if objects else _usual(values, masks.place)
    if not objects and _is_inside_out(rule, map(pixels, sample)):
        raise InputError(
            f"{masks.place}: has the values {name_values(values)}. If {rule.about}, it would fill "
            f"the pictures' edges, as a background does. {_SAY_WHICH}"
        )

    def read(index: int) -> Marked:
        mask = pixels(index)
        if not rule.allows(mask).all():
            cause = f"has the values {name_values(np.unique(mask))}, unlike the other masks"
            raise InputError(f"{name(index)}: {cause}. {_SAY_WHICH}")
        return Marked(mask.shape, partial(evidence_from_mask, rule.shares(mask)))

    return Evidence(masks.place, masks.count, read, masks.names, [f"In the masks, {rule.about}."])


def spread_over(count: int, most: int) -> list[int]:
    return np.unique(np.linspace(0, count - 1, min(count, most)).astype(int)).tolist()


def _values(mask: np.ndarray) -> np.ndarray:
    values = np.unique(mask).astype(float)
    return values[spread_over(len(values), 300)]


def _given(objects: Sequence[int]) -> Rule:
    about = f"the evidence is {' and '.join(map(str, objects))}"
    return Rule(about, lambda x: np.isin(x, objects), np.isfinite)


def _usual(values: np.ndarray, place: str) -> Rule:
    found, whole = {*values.tolist()}, (values == values.round()).all()

    def only(about: str, allowed: set[int], chosen: int) -> Rule:
        return Rule(about, lambda x: x == chosen, lambda x: np.isin(x, [*allowed]))

    if found <= {0, 1}:
        return only("the evidence is 1", {0, 1}, 1)
    if -ROUNDING <= values[0] <= values[-1] <= 1 + ROUNDING:
        return Rule("values are shares", lambda x: x, lambda x: abs(x - 0.5) <= 0.5 + ROUNDING)
    if found <= {0, 255}:
        return only("the evidence is 255", {0, 255}, 255)
    if found == {1, 2, 3}:  # Oxford-IIIT Pet's trimap
        return only("the evidence is 1; 2 is the background and 3 the border", found, 1)
    if found in ({0, 127, 255}, {0, 128, 255}):
        return only("the evidence is 255, and grey is unknown", found, 255)
    if values[0] == 0 and 250 < values[-1] <= 255.1 and (values > 200).sum() > SOFT_LEVELS:
        return Rule("a grey is a share of 255", lambda x: x / 255, lambda x: abs(x - 127.5) < 127.6)
    if values[0] == 0 and whole:
        about = f"the evidence is every label but 0{f' and {VOID}' * (VOID in found)}"
        return Rule(about, lambda x: (x > 0) & (x != VOID), lambda x: (x >= 0) & (x % 1 == 0))
    raise InputError(f"{place}: has the values {name_values(values)}. {_SAY_WHICH}")


def _is_inside_out(rule: Rule, masks: Iterable[np.ndarray]) -> bool:
    shares = [
        (np.concatenate([x[0], x[-1], x[:, 0], x[:, -1]]).mean(), x.mean())
        for x in map(rule.shares, masks)
        if min(x.shape) > 2
    ]
    edge, overall = np.mean(shares, 0) if shares else (0, 0)
    return bool(edge > 0.75 and edge > overall)


def read_mask(file: Path) -> np.ndarray:
    """A palette's indices, a grey's levels, or a colour as the number 0xRRGGBB."""
    with open_picture(file) as image:
        if image.format in ("JPEG", "MPO"):
            raise InputError(f"{file}: JPEG blurs a mask's values. Give the masks alone, as PNG.")
        upright = ImageOps.exif_transpose(image)
        if len(upright.getbands()) == 1:
            return np.asarray(upright)
        pixels = np.asarray(upright.convert("RGBA")).astype(np.int32)
    if np.ptp(pixels[..., 3]):  # a cut-out
        return pixels[..., 3]
    is_grey = (pixels[..., 1:3] == pixels[..., :1]).all()
    return pixels[..., 0] if is_grey else pixels[..., :3] @ [2**16, 2**8, 1]
