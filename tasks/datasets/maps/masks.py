"""Masks as people save them -> evidence. Which values are the object is decided for a whole set."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageOps

from ...core.errors import InputError
from ..boxes import Box
from ..evidence import evidence_from_mask, name_values
from ..picture import Picture, open_picture
from .arrays import Arrays
from .mask_values import (
    NOISE,
    SAY_WHICH,
    STRAY,
    Rule,
    Unclear,
    form_of,
    given_rule,
    on_black,
    usual_rule,
)

SAMPLE = 200  # masks from which the rule is read
VOID_COLOUR = (224, 224, 192)  # of 255 in Pascal VOC's palette


class EvidenceMask(NamedTuple):
    """One example's evidence."""

    size_hw: Sequence[float] | None
    on: Callable[[tuple[int, int]], np.ndarray]  # a grid -> the share of each cell


class MarkedObject(NamedTuple):
    kind: str | int  # a number only if its file has no name for it
    box_xywh: Box  # in shares of the picture
    evidence: Callable[[], EvidenceMask]  # its mask, or else that box


@dataclass(frozen=True)
class Evidence:
    place: str
    count: int
    read: Callable[[int], EvidenceMask]
    names: Sequence[str] | None
    notes: Sequence[str]  # how it was read
    labels: Sequence[str | None] | None = None  # the kind of object, if only one was kept
    objects: Callable[[int], list[MarkedObject]] | None = None  # if the format tells them apart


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

    def shares(index: int, rule: Rule) -> np.ndarray:
        with _naming(name(index)):
            return rule.shares(pixels(index))

    def choose_rule() -> Rule:
        """A mask that is damaged has no say. It is named when it is read."""
        sample, forms, edges = spread_over(masks.count, SAMPLE), [], []
        for index in sample:
            with suppress(InputError, Unclear):
                forms.append(form_of(pixels(index)))
        with _naming(masks.place if forms else name(0)):
            rule = usual_rule(forms or [form_of(pixels(0))])
        for index in sample:
            with suppress(InputError):
                edges += _edge_and_whole(shares(index, rule))
        edge, whole = np.mean(edges, 0) if edges else (0, 0)
        if edge > 0.75 and edge > whole:
            values = name_values(np.unique(np.concatenate([x.values for x in forms])))
            raise InputError(
                f"{masks.place}: has the values {values}. If {rule.about}, it would fill the "
                f"pictures' edges, as a background does. {SAY_WHICH}"
            )
        return rule

    def read(index: int) -> EvidenceMask:
        own = shares(index, rule)
        return EvidenceMask(own.shape, partial(evidence_from_mask, own))

    rule = given_rule(objects) if objects else choose_rule()
    return Evidence(masks.place, masks.count, read, masks.names, [f"In the masks, {rule.about}."])


def spread_over(count: int, most: int) -> list[int]:
    return np.unique(np.linspace(0, count - 1, min(count, most)).astype(int)).tolist()


def _edge_and_whole(x: np.ndarray) -> list[tuple[float, float]]:
    if min(x.shape) <= 2:
        return []
    return [(np.concatenate([x[0], x[-1], x[:, 0], x[:, -1]]).mean(), x.mean())]


@contextmanager
def _naming(place: object) -> Iterator[None]:
    try:
        yield
    except Unclear as cause:
        raise InputError(f"{place}: {cause}") from None


def read_mask(file: Picture, as_numbers: bool = False) -> np.ndarray:
    """Give a grey's levels, a palette's indices, a cut-out's opacity, or each colour's share.

    With `as_numbers`, for a user who names the object's value, a colour is the number 0xRRGGBB.
    """
    with open_picture(file) as image:
        if image.format in ("JPEG", "MPO"):
            raise InputError(f"{file}: JPEG blurs a mask's values. Give the masks alone, as PNG.")
        upright = ImageOps.exif_transpose(image)
    if len(upright.getbands()) == 1 and (as_numbers or upright.mode != "P"):
        return np.asarray(upright)
    pixels = np.asarray(upright.convert("RGBA"))
    colours, opacity = pixels[..., :3], pixels[..., 3]
    if upright.mode == "P" and _has_labels(upright, colours.max(-1) * (opacity / 255)):
        return np.asarray(upright)
    if opacity.any() and (opacity < opacity.max() / 2).mean() > STRAY / 10:  # a cut-out
        return opacity
    if (colours == colours[..., :1]).all():
        return colours[..., 0] * (opacity > 0)
    if as_numbers:
        return colours.astype(np.int32) @ [2**16, 2**8, 1]
    brightest = colours.max(-1) * (colours != VOID_COLOUR).any(-1)
    with _naming(file):
        return on_black(brightest, None, has_void=False).astype(np.float32)


def _has_labels(image: Image.Image, brightest: np.ndarray) -> bool:
    """Whether its indices are labels. A program that shrinks a picture orders them as it likes."""
    indices, palette = np.asarray(image), np.reshape(image.getpalette() or [], (-1, 3))
    if indices.min() > 0 and not (palette == palette[:, :1]).all():
        return True
    if (palette == palette[:, :1]).all() and not image.has_transparency_data:
        return not palette.any()
    is_dark = brightest <= NOISE
    if not is_dark.any():
        return True
    return bool(is_dark[indices == 0].all()) and not form_of(np.rint(brightest)).is_soft
