"""Labelled pictures with boxes and parts, a user's folder of them, and the model's view of one."""

import math
import unicodedata
from collections.abc import Sequence
from dataclasses import replace
from importlib.resources.abc import Traversable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ....core.counts import counted
from ....core.errors import InputError, near_miss, unknown
from ....core.settings import SettingError
from ....datasets.boxes import EMPTY, FEW, Box, Faults, as_shares, check_convention
from ....datasets.documents import listed_boxes, read_tree
from ....datasets.folder import list_folder
from ....datasets.layouts import Photos
from ....datasets.picture import read_shape, read_with_size

BOXES = "boxes.json"


class View(NamedTuple):
    """Places are shares of the picture that is left."""

    pixels: np.ndarray
    boxes_xywh: np.ndarray  # [0 or 1, 4]
    parts_xy: np.ndarray  # [parts, 2]
    clipped: bool


def with_sound_boxes(photos: Photos, used: Sequence[int], place: object, faults: Faults) -> Photos:
    """Check the boxes of these pictures as a set, and leave out those that cover nothing."""
    boxed = [
        (index, box, shape.size_wh)
        for index in used
        if (box := photos.boxes[index]) and (shape := read_shape(photos.files[index]))
    ]
    check_convention([box for _, box, _ in boxed], [size for *_, size in boxed], place)
    empty = {index for index, box, size in boxed if not as_shares(box, size)}
    faults[EMPTY] += len(empty)
    return replace(photos, boxes=[None if n in empty else x for n, x in enumerate(photos.boxes)])


def of_classes(photos: Photos, names: Sequence[str]) -> Photos:
    if not {*names} & {*photos.classes}:  # a preset's, on other data
        return replace(
            photos, notes=(*photos.notes, "It has none of data.classes, so all are used.")
        )
    if (name := next((x for x in names if x not in photos.classes), None)) is not None:
        raise SettingError(("classes",), unknown("class", name, photos.classes))
    chosen = [label for label, name in enumerate(photos.classes) if name in names]
    kept = np.flatnonzero(np.isin(photos.labels, chosen)).tolist()
    arrays = {x: getattr(photos, x) for x in ("is_test", "is_validation", "parts_xy")}
    return replace(
        photos,
        classes=tuple(photos.classes[label] for label in chosen),
        labels=np.searchsorted(chosen, photos.labels[kept]),
        files=[photos.files[index] for index in kept],
        boxes=[photos.boxes[index] for index in kept],
        **{name: x[kept] for name, x in arrays.items() if x is not None},
    )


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
    boxes, notes = {}, listing.notes
    for file in given:
        boxes = {_plain(name): box for name, box in listed_boxes(read_tree(file), file).items()}
        strays = sorted(boxes.keys() - names)
        if len(strays) > max(1, FEW * len(boxes)) or len(strays) == len(boxes) > 0:
            hint = near_miss(strays[0], names) or "Give each image's path from that file's folder."
            raise InputError(f"{file}: no class has the image {strays[0]!r}. {hint}")
        if strays:
            notes += (
                f"Left out {counted(len(strays), 'box[es]')} of no class's image: {strays[0]}.",
            )
    return Photos(**vars(replace(listing, notes=notes)), boxes=[boxes.get(name) for name in names])


def _plain(name: str) -> str:
    return unicodedata.normalize("NFC", name).replace("\\", "/").removeprefix("./")
