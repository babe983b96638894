"""What every source of pairs gives."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ....datasets.text import Words

Boxes = Sequence[np.ndarray]  # for each picture, [boxes, 4] as x, y, width and height in shares
NO_BOXES = (np.zeros((0, 4)),) * 2


class View(NamedTuple):
    pixels: Sequence[np.ndarray]  # before and after, each [size, size, 3]
    boxes: Boxes | None  # of what changed, if that is known
    decoy_boxes: Boxes = NO_BOXES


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
