"""CUB-200-2011, Stanford Cars, FGVC-Aircraft and MIT-Indoor in their official layouts."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..core.errors import InputError
from .boxes import Box, from_corners
from .entries import Entry, Files
from .folder import Listing
from .lists import Keyed, number, read_lines
from .matlab import read_variable

AIRCRAFT_BANNER = 20
CARS_TEST_LABELS = "cars_test_annos_withlabels.mat"


@dataclass(frozen=True, kw_only=True)
class Photos(Listing):
    boxes: Sequence[Box | None]
    parts: tuple[str, ...] = ()
    parts_xy: np.ndarray | None = None  # [images, parts, 2], NaN where a part is hidden
    banner: int = 0  # pixels to cut off the bottom


class _Row(NamedTuple):
    entry: Entry
    label: str
    is_test: bool
    box: Box | None = None


def read_cub(files: Files) -> Photos:
    def keyed(name: str, *kinds: Any) -> Keyed:
        return Keyed(files.only(name).file, int, *kinds)

    names, classes = keyed("images.txt", str), keyed("classes.txt", str)
    labels, in_training = keyed("image_class_labels.txt", int), keyed("train_test_split.txt", int)
    boxes = keyed("bounding_boxes.txt", *[number] * 4) if "bounding_boxes.txt" in files else None
    if odd := [key for key, flag in in_training.items() if flag not in (0, 1)]:
        raise InputError(f"{in_training.file}: image {odd[0]} must have 1 to train, or 0 to test.")
    rows = [
        _Row(
            _picture(files, name, names.file),
            classes[labels[key]],
            not in_training[key],
            None if boxes is None else boxes[key],
        )
        for key, name in names.items()
    ]
    if "part_locs.txt" not in files:
        return _photos("CUB's layout", rows, files)
    parts, places = keyed("parts.txt", str), files.only("part_locs.txt").file
    row_of, column_of = ({key: n for n, key in enumerate(x)} for x in (names, parts))
    parts_xy = np.full((len(rows), len(parts), 2), np.nan)
    for key, part, x, y, visible in read_lines(places, int, int, number, number, int):
        if part not in parts:
            raise InputError(f"{places}: image {key} has part {part}, which parts.txt lacks.")
        if visible and key in names:
            parts_xy[row_of[key], column_of[part]] = x, y
    return _photos("CUB's layout", rows, files, parts=(*parts.values(),), parts_xy=parts_xy)


def read_cars(files: Files) -> Photos:
    def variable(file: str, name: str) -> list[Any]:
        found = files.only(file).file
        return np.atleast_1d(read_variable(found.read_bytes(), name, found, simplify=True)).tolist()

    classes = dict(enumerate(variable("cars_meta.mat", "class_names"), start=1))
    if CARS_TEST_LABELS not in files:
        cause = "the devkit's test annotations have no classes, so nothing could be scored"
        raise InputError(f"{files.path}: has no {CARS_TEST_LABELS}, and {cause}. Add that file.")
    rows = []
    for split, file in (("train", "cars_train_annos.mat"), ("test", CARS_TEST_LABELS)):
        for count, car in enumerate(variable(file, "annotations"), start=1):
            place = f"{files.only(file).file}, annotation {count}"
            try:
                corners = [number(car[f"bbox_{x}"]) for x in ("x1", "y1", "x2", "y2")]
                name, label = str(car["fname"]), str(classes[car["class"]])
            except (LookupError, TypeError, ValueError) as error:
                cause = "needs a box, a file name and a class that cars_meta.mat has"
                raise InputError(f"{place}: {cause}.") from error
            entry = _picture(files, f"cars_{split}/{name}", place)
            rows.append(_Row(entry, label, split == "test", from_corners(*corners)))
    return _photos("Stanford Cars", rows, files)


def read_aircraft(files: Files) -> Photos:
    corners, rows = Keyed(files.only("images_box.txt").file, str, *[number] * 4), []
    for split in ("trainval", "test"):
        labels = Keyed(files.only(f"images_variant_{split}.txt").file, str, str)
        for key, label in labels.items():
            entry = _picture(files, f"{key}.jpg", labels.file)
            rows.append(_Row(entry, label, split == "test", from_corners(*corners[key])))
    return _photos("FGVC-Aircraft", rows, files, banner=AIRCRAFT_BANNER)


def read_indoor(files: Files) -> Photos:
    rows = []
    for split in ("train", "test"):
        listed = files.only(f"{split.title()}Images.txt").file
        for [name] in read_lines(listed, str):
            entry, folders = _picture(files, name, listed), name.split("/")[:-1]
            if not folders:
                raise InputError(f"{listed}: {name} must start with its class, as in bar/{name}.")
            rows.append(_Row(entry, folders[-1], split == "test"))
    return _photos("MIT-Indoor", rows, files)


def _picture(files: Files, name: str, place: object) -> Entry:
    """Its folders must match too: both splits of Cars count from 00001.jpg."""
    entry = files.picture(name, "", str(place))
    if not "/".join(entry.parts).endswith(name):
        raise InputError(f"{place}: the image {name} is nowhere in {files.path}.")
    return entry


def _photos(name: str, rows: Sequence[_Row], files: Files, **others: Any) -> Photos:
    if not rows:
        raise InputError(f"{files.path}: its lists name no picture.")
    classes, labels = np.unique([row.label for row in rows], return_inverse=True)
    return Photos(
        name=name,
        classes=(*classes.tolist(),),
        labels=labels,
        is_test=np.array([row.is_test for row in rows]),
        files=[row.entry.file for row in rows],
        boxes=[row.box for row in rows],
        **others,
    )
