"""A pair whose pictures are files, and whose boxes are in pixels."""

from collections.abc import Callable, Sequence

import numpy as np

from ....datasets.entries import Entry
from ....datasets.picture import read_with_size
from ....datasets.text import Words, tokenise
from ....errors import InputError
from .pair import View

MAX_WORDS, MAX_CAPTIONS = 100, 50

Box = tuple[float, float, float, float]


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
