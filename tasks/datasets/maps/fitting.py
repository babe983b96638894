"""Lay each picture's evidence on it: as it fits, with a note where that cannot be told."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property

import numpy as np

from ...core.counts import counted
from ...core.errors import InputError
from ..picture import Picture, read_picture, read_shape
from .masks import Evidence, EvidenceMask, spread_over

TAGGED = (
    "picture[s] [has|have] an EXIF tag that turns or flips [it|them]. The evidence is taken to be "
    "drawn upright"
)
STRETCHED = (
    "picture[s] [has|have] evidence of another aspect ratio. It is taken to be stretched, and not "
    "cropped"
)


class Fitting:
    def __init__(self, evidence: Evidence) -> None:
        self._evidence, self._doubts = evidence, defaultdict[str, dict[str, None]](dict)

    def read(self, file: Picture, name: str, marked: EvidenceMask, side: int | None) -> np.ndarray:
        """Give the picture upright, unless its evidence has the shape in which it is stored."""
        shape, size = read_shape(file), marked.size_hw
        if not shape:
            return read_picture(file, side)
        upright, stored = shape.size_wh[::-1], shape.size_wh
        if shape.turned and size and _is_alike(stored, size) and not _is_alike(upright, size):
            return read_picture(file, side, (upright[0], upright[1]))
        self.check(file, name, upright, marked)
        shows_the_turn = (
            shape.turned and size and _is_alike(upright, size) > _is_alike(stored, size)
        )
        if shape.tagged and not shows_the_turn:
            self._doubts[TAGGED][name] = None
        return read_picture(file, side)

    def check(self, place: object, name: str, size_hw: Sequence[int], marked: EvidenceMask) -> None:
        """Evidence of another shape is accepted only where a whole set was brought to one size."""
        if not (size := marked.size_hw) or _is_alike(size_hw, size):
            return
        shapes = "{}: is {:g}×{:g}, and its evidence {:g}×{:g}".format(place, *size_hw, *size)
        if is_crosswise(size_hw, size):
            raise InputError(f"{shapes}. One of them is on its side.")
        if tuple(size) != self._usual_size:
            raise InputError(f"{shapes}. One of them was cropped, or they do not belong together.")
        self._doubts[STRETCHED][name] = None

    def notes(self) -> list[str]:
        """Say what could not be told of the pictures that have been read so far."""
        return [
            f"{counted(len(names), doubt)}. The first is {next(iter(names))}."
            for doubt, names in self._doubts.items()
        ]

    @cached_property
    def _usual_size(self) -> tuple[float, ...] | None:
        sizes = Counter[tuple[float, ...]]()
        for index in spread_over(self._evidence.count, 9):
            with suppress(InputError):
                sizes[*(self._evidence.read(index).size_hw or ())] += 1
        return next((size for size, count in sizes.items() if 2 * count > sizes.total()), None)


def is_crosswise(first_hw: Sequence[float], second_hw: Sequence[float]) -> bool:
    ratios = sorted(height / width for height, width in (first_hw, second_hw))
    return ratios[0] < 0.95 and ratios[1] > 1.05


def _is_alike(first_hw: Sequence[float], second_hw: Sequence[float]) -> bool:
    """Whether they have one aspect ratio, but for rounding."""
    (height, width), (down, across) = first_hw, second_hw
    return abs(height * across - width * down) <= max(first_hw) + max(second_hw)
