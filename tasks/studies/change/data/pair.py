"""What every source of pairs gives, and how one is read from files."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ....core.errors import InputError
from ....datasets.boxes import Box
from ....datasets.entries import Entry
from ....datasets.picture import read_with_size
from ....datasets.text import Words, tokenise

Boxes = Sequence[np.ndarray]  # for each picture, [boxes, 4] as x, y, width and height in shares
NO_BOXES = (np.zeros((0, 4)),) * 2
MAX_WORDS, MAX_CAPTIONS = 100, 50


class View(NamedTuple):
    pixels: Sequence[np.ndarray]  # before and after, each [size, size, 3]
    boxes: Boxes | None  # of what changed, if that is known
    decoy_boxes: Boxes = NO_BOXES
    first_boxes: Boxes = NO_BOXES  # of the first change, if there are several


@dataclass(frozen=True, kw_only=True, slots=True)
class Pair:
    id: str
    captions: list[Words]
    view: Callable[[int], View]  # at this size
    kinds: tuple[str, ...] | None = None  # one for each change, or ("none",); None if unknown
    objects: tuple[str, ...] = ()  # those that changed, if known
    decoy: str | None = None  # an object that did not


Scene = list[Pair]  # pairs that share a picture, and so a split
Splits = dict[str, list[Scene]]


def relight(pixels: np.ndarray, factor: float) -> np.ndarray:
    return np.minimum(np.arange(256) * factor + 0.5, 255).astype(np.uint8)[pixels]


def read_captions(texts: Sequence[str], place: str) -> list[Words]:
    captions = [*map(tokenise, texts)]
    if not captions or not all(captions):
        raise InputError(f"{place}: {'a caption is empty' if captions else 'has no caption'}.")
    if len(captions) > MAX_CAPTIONS or max(map(len, captions)) > MAX_WORDS:
        raise InputError(
            f"{place}: is over the limit of {MAX_CAPTIONS} captions of {MAX_WORDS} words."
        )
    return captions


def view_files(
    entries: Sequence[Entry],
    boxes_xywh: Sequence[Sequence[Box]] | None,
    keep: Callable[[Box, tuple[int, int]], bool] | None,
    size: int,
) -> View:
    """`keep` judges a box against its picture's size. A place that one side marks, both do."""
    pixels, sizes = zip(*(read_with_size(entry.file, size) for entry in entries), strict=True)
    if boxes_xywh is None:
        return View(pixels, None)
    before, after = (
        np.reshape([box for box in own if not keep or keep(box, wh)], (-1, 4)) / np.tile(wh, 2)
        for own, wh in zip(boxes_xywh, sizes, strict=True)
    )
    if any(boxes_xywh) and not len(before) + len(after):
        return View(pixels, None)
    return View(pixels, [before if len(before) else after, after if len(after) else before])
