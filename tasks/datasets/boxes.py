"""Boxes as people write them. Ours are x, y, width and height from the top left, in pixels.

One box seldom shows its convention, so a set is checked as a whole.
"""

import math
from collections import Counter
from collections.abc import Sequence

import numpy as np

from ..core.errors import InputError
from .evidence import LEAST_SIDE

Box = tuple[float, float, float, float]
Faults = Counter[str]  # a description -> how often it was met

RULE = "A box is x, y, width and height in pixels."
OVERHANG = 0.05  # of a picture's side; a careless hand does no more
FEW, MANY = 0.05, 0.2  # of a set's boxes
CROWDED, CROWD = 0.7, 30  # so many different boxes would reach past that share of each side
EMPTY = "degenerate box[es], left out"


def from_corners(left: float, top: float, right: float, bottom: float) -> Box:
    """As VOC and MATLAB give them: these count pixels from 1, and include both ends."""
    return left - 1, top - 1, right - left + 1, bottom - top + 1


def around_turned(box: Box, degrees: float) -> Box:
    """The upright box around one that is turned about its centre, as CVAT's are."""
    x, y, width, height = box
    cos, sin = (round(abs(part(math.radians(degrees))), 12) for part in (math.cos, math.sin))
    wide, high = width * cos + height * sin, width * sin + height * cos
    return x + (width - wide) / 2, y + (height - high) / 2, wide, high


def as_shares(box: Box, size_wh: Sequence[float]) -> Box | None:
    """What is inside the picture, or None if nothing is, or if it is a stray box of shares."""
    (x, y, width, height), (across, down) = box, size_wh
    if max(box) <= 1 and min(size_wh) > LEAST_SIDE:
        return None
    left, top = max(x / across, 0), max(y / down, 0)
    inside = left, top, min((x + width) / across, 1) - left, min((y + height) / down, 1) - top
    return inside if min(inside[2:]) > 0 and all(map(math.isfinite, box)) else None


def overhanging(
    boxes_xywh: np.ndarray, sizes_wh: np.ndarray, slack: float = OVERHANG
) -> np.ndarray:
    """Both are [boxes, ...]. A box of negative size counts too."""
    start, sides = np.split(boxes_xywh / np.tile(sizes_wh, 2), 2, axis=1)
    return np.any((start < -slack) | (start + sides > 1 + slack) | (sides < 0), axis=1)


def check_convention(
    boxes: Sequence[Box], sizes_wh: Sequence[Sequence[float]], place: object, rule: str = RULE
) -> None:
    """Stop if the set as a whole is not in our convention, and name the likely one."""
    given, sizes = np.reshape(boxes, (-1, 4)).astype(float), np.reshape(sizes_wh, (-1, 2))
    sound = np.isfinite(given).all(1) & given[:, 2:].all(1)
    if len(given) and not sound.any():
        raise InputError(f"{place}: every box is empty. {rule}")
    if len(given) and (cause := _misfit(given[sound], sizes[sound])):
        raise InputError(f"{place}: {cause}. {rule}")


def _misfit(boxes: np.ndarray, sizes: np.ndarray) -> str | None:
    start, sides = np.split(boxes, 2, axis=1)
    if (abs(boxes) <= 1.01).all(1).mean() > 0.5:
        return "its boxes are shares of the picture, and so cover next to nothing"
    outside = int(overhanging(boxes, sizes).sum())
    if outside >= max(min(3, len(boxes)), FEW * len(boxes)):
        others = {
            "two corners": (np.hstack([start, sides - start]), sizes),
            "a centre and a size": (np.hstack([start - sides / 2, sides]), sizes),
            "drawn on the picture before its EXIF tag turned it": (boxes, sizes[:, ::-1]),
        }
        fitting = [
            k for k, (own, wh) in others.items() if overhanging(own, wh, 0.01).mean() <= FEW / 5
        ]
        if fitting or outside > MANY * len(boxes):
            likely = ", or ".join(fitting) or "drawn on larger pictures"
            return (
                f"{outside:,} of {len(boxes):,} boxes reach well past their pictures, and seem to "
                f"be {likely}"
            )
    reach = ((start + sides) / sizes).max(0)
    if len(np.unique(boxes, axis=0)) >= CROWD and (reach < CROWDED).all():
        return (
            f"every box lies in the top left {reach[0]:.0%} × {reach[1]:.0%} of its picture. They "
            "seem to be percentages, or drawn on smaller pictures"
        )
    return None
