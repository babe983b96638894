"""Labelled pictures with boxes and parts, a user's folder of them, and the model's view of one."""

import math
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.resources.abc import Traversable
from pathlib import Path
from typing import Annotated, NamedTuple

import numpy as np
from pydantic import Field

from ....core.errors import InputError, near_miss
from ....datasets.documents import check_tree, read_tree
from ....datasets.folder import Listing, list_folder
from ....datasets.picture import read_with_size

Box = tuple[float, float, float, float]  # x, y, width and height, in pixels
BOXES = "boxes.json"

Pixels = Annotated[float, Field(allow_inf_nan=False)]


@dataclass(frozen=True, kw_only=True)
class Photos(Listing):
    boxes: Sequence[Box | None]
    parts: tuple[str, ...] = ()
    parts_xy: np.ndarray | None = None  # [images, parts, 2], NaN where a part is hidden
    banner: int = 0  # pixels to cut off the bottom


class View(NamedTuple):
    """Places are shares of the picture that is left."""

    pixels: np.ndarray
    boxes_xywh: np.ndarray  # [0 or 1, 4]
    parts_xy: np.ndarray  # [parts, 2]
    clipped: bool


def view(photos: Photos, index: int, size: int, crop: bool) -> View:
    """Cut to its box, a picture has no box left to be evidence."""
    file, box = photos.files[index], photos.boxes[index]
    if crop and box is None:
        raise InputError(f"{file}: has no box to be cut to. Set data.crop to none.")

    def window(width: int, height: int) -> tuple[int, int, int, int]:
        if height <= photos.banner:
            raise InputError(f"{file}: is no taller than its banner of {photos.banner} pixels.")
        whole = 0, 0, width, height - photos.banner
        inside = _inside(box, whole[2:], file) if box else whole
        return inside if crop else whole

    pixels, size_wh = read_with_size(file, size, window=window if crop or photos.banner else None)
    corner, far = np.reshape(window(*size_wh), (2, 2))
    parts = np.zeros((0, 2)) if photos.parts_xy is None else photos.parts_xy[index]
    boxes = np.reshape([box] if box and not crop else [], (-1, 4)) / np.tile(far, 2)
    clipped = box is not None and (min(box) < 0 or any(np.add(box[:2], box[2:]) > size_wh))
    return View(pixels, boxes, (parts - corner) / (far - corner), clipped)


def _inside(box: Box, size_wh: tuple[int, int], file: Traversable) -> tuple[int, int, int, int]:
    (x, y, width, height), (right, bottom) = box, size_wh
    left, top, right, bottom = max(x, 0), max(y, 0), min(x + width, right), min(y + height, bottom)
    if right <= left or bottom <= top:
        picture = "×".join(map(str, size_wh))
        raise InputError(f"{file}: its box {[*box]} covers none of its {picture} pixels.")
    return math.floor(left), math.floor(top), math.ceil(right), math.ceil(bottom)


def read_own(root: Path) -> Photos:
    given = [x for x in root.glob("*") if x.name.lower() == BOXES]
    listing = list_folder(root, also_read=given)
    names = [_plain(Path(str(file)).relative_to(root).as_posix()) for file in listing.files]
    boxes = {}
    for file in given:
        tree = check_tree(read_tree(file), dict[str, tuple[Pixels, Pixels, Pixels, Pixels]], file)
        boxes = {_plain(name): box for name, box in tree.items()}
        for name in sorted(boxes.keys() - names):
            hint = near_miss(name, names) or "Give each image's path from that file's folder."
            raise InputError(f"{file}: no class has the image {name!r}. {hint}")
    return Photos(**vars(listing), boxes=[boxes.get(name) for name in names])


def _plain(name: str) -> str:
    return unicodedata.normalize("NFC", name).replace("\\", "/").removeprefix("./")
