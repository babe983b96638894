"""Boxes in COCO's, Pascal VOC's or YOLO's format, or listed by picture -> evidence."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

import numpy as np

from ...core.errors import InputError
from ...core.files import read_limited
from ..boxes import (
    EMPTY,
    MANY,
    Box,
    Faults,
    around_turned,
    as_shares,
    check_convention,
    from_corners,
    overhanging,
)
from ..coco.document import as_document, slim
from ..coco.objects import read_objects
from ..documents import listed_boxes, read_tree
from ..evidence import evidence_from_boxes
from ..picture import read_shape
from ..walk import walk
from .masks import Evidence, Marked
from .matching import by_name

MAX_BYTES = 2**20  # of one picture's file
_NO_BOXES = (
    "classes",
    "labels",
    "readme",
    "license",
    "train",
    "val",
    "test",
)  # beside YOLO's files


class Drawn(NamedTuple):
    boxes: list[Box]
    size_wh: Sequence[float]
    kinds: Sequence[str] = ()  # of each box, if the format names them


def open_boxes(path: Path, pictures: Mapping[str, Path], main_kind: bool) -> Evidence | None:
    """None if the path is of masks."""
    faults: Faults = Counter()
    if path.suffix.lower() == ".json" and path.is_file():
        kind, drawn = _read_json(path, pictures, faults)
    else:
        found = [*walk(path, strict=True)] if path.is_dir() else []
        voc = [x for x in found if x.suffix.lower() == ".xml"]
        yolo = [x for x in found if x.suffix.lower() == ".txt" and x.stem.lower() not in _NO_BOXES]
        masks = [x for x in {*found} - {*pictures.values()} if x.suffix.lower() in (".png", ".npy")]
        if 2 * len(voc or yolo) <= len(masks):
            return None
        if masks:
            raise InputError(f"{path}: holds both boxes and PNGs. Give a folder of one kind.")
        kind = "Pascal VOC's" if voc else "YOLO's"
        named = {x.relative_to(path).as_posix(): x for x in voc or yolo}
        if voc:
            own = by_name([*named], pictures)
            drawn = {name: _read_voc(x, own.get(name), faults) for name, x in named.items()}
            _check(drawn, path, "A VOC box is two corners, in pixels.")
        else:
            drawn = {name: _read_yolo(x) for name, x in named.items()}
            _check_yolo(drawn, path)
    labels, which = None, "each picture's boxes"
    if main_kind and any(x.kinds for x in drawn.values()):
        drawn = {name: _of_main_kind(x) for name, x in drawn.items()}
        labels = [next(iter(x.kinds), None) for x in drawn.values()]
        which = "the boxes of the kind of object that covers most of each picture"
    shares = [[as_shares(box, x.size_wh) for box in x.boxes] for x in drawn.values()]
    faults[EMPTY] += sum(own.count(None) for own in shares)
    sizes = [None if x.size_wh == (1, 1) else x.size_wh[::-1] for x in drawn.values()]

    def read_one(index: int) -> Marked:
        boxes = [box for box in shares[index] if box]
        return Marked(sizes[index], partial(evidence_from_boxes, boxes, (1, 1)))

    notes = [f"The evidence is the union of {which}, in {kind} format."]
    notes += [f"{count:,} {fault}." for fault, count in faults.items() if count]
    return Evidence(str(path), len(drawn), read_one, [*drawn], notes, labels)


def _of_main_kind(drawn: Drawn) -> Drawn:
    areas = defaultdict(float)
    for (*_, width, height), kind in zip(drawn.boxes, drawn.kinds, strict=True):
        areas[kind] += width * height
    main = max(areas, key=areas.__getitem__, default="")
    boxes = [box for box, kind in zip(drawn.boxes, drawn.kinds, strict=True) if kind == main]
    return Drawn(boxes, drawn.size_wh, [main] * len(boxes))


def _read_json(
    file: Path, pictures: Mapping[str, Path], faults: Faults
) -> tuple[str, dict[str, Drawn]]:
    tree = read_tree(file, slim)
    if isinstance(tree, dict) and "annotations" in tree:
        document = as_document(tree, file)
        images = {x.id: x for x in document.images}
        if len({x.file_name for x in images.values()}) < len(document.images):
            raise InputError(f"{file}: images: two of them have one id, or one file_name.")
        found = by_name([x.file_name for x in images.values()], pictures)
        files = {key: found[x.file_name] for key, x in images.items() if x.file_name in found}
        sizes, things = read_objects(document, images, files, faults)
        drawn = {}
        for key, image in images.items():
            size, own = sizes.get(key, (1, 1)), things.get(key, ())
            boxes = [tuple(np.multiply(x.box_xywh, size * 2).tolist()) for x in own]
            drawn[image.file_name] = Drawn(boxes, size, [x.category for x in own])
        return "COCO's", drawn
    listed = listed_boxes(tree, file)
    found, drawn = by_name([*listed], pictures), {}
    for name, box in listed.items():
        if not (shape := name in found and read_shape(found[name])):
            raise InputError(f"{file}: its boxes need the size of {name}. Give it among --images.")
        drawn[name] = Drawn([box] if box else [], shape.size_wh)
        faults[EMPTY] += not box
    _check(drawn, file)
    return "our own", drawn


def _check(drawn: Mapping[str, Drawn], place: Path, *rule: str) -> None:
    sizes = [x.size_wh for x in drawn.values() for _ in x.boxes]
    check_convention([box for x in drawn.values() for box in x.boxes], sizes, place, *rule)


def _read_voc(file: Path, picture: Path | None, faults: Faults) -> Drawn:
    def number(node: ElementTree.Element, name: str) -> float:
        try:
            if math.isfinite(value := float(node.findtext(name, ""))):
                return value
        except ValueError:
            pass
        raise InputError(f"{file}: <{name}> is {node.findtext(name) or 'missing'}, and no number.")

    try:
        root = ElementTree.fromstring(read_limited(file, MAX_BYTES))
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise InputError(f"{file}: damaged XML ({error}).") from error
    boxes, size = [], (number(root, "size/width"), number(root, "size/height"))
    if min(size) <= 0:  # as labelImg leaves it for some pictures
        if not (shape := picture and read_shape(picture)):
            faults["image(s) of unknown size, left out"] += 1
            return Drawn([], (1, 1))
        size = shape.size_wh
    for thing in root.findall("object"):
        corners = [number(thing, f"bndbox/{x}") for x in ("xmin", "ymin", "xmax", "ymax")]
        if max(corners) <= 1 and any(x % 1 for x in corners):
            raise InputError(f"{file}: its boxes are shares of the picture. VOC's are in pixels.")
        turn = thing.find("attributes/attribute[name='rotation']")
        boxes.append(
            around_turned(from_corners(*corners), 0 if turn is None else number(turn, "value"))
        )
    return Drawn(boxes, size, [x.findtext("name", "").strip() for x in root.findall("object")])


def _read_yolo(file: Path) -> Drawn:
    boxes = []
    for place, line in enumerate(read_limited(file, MAX_BYTES).splitlines(), start=1):
        if not (fields := line.split()):
            continue
        try:
            x, y, width, height = map(float, fields[1:5] if len(fields) == 6 else fields[1:])
        except ValueError as error:
            raise InputError(
                f"{file}, line {place}: expected a class, and a box's centre, width and height; "
                f"found {line.decode(errors='replace')!r:.80}. Polygons are not read."
            ) from error
        boxes.append((x - width / 2, y - height / 2, width, height))
    return Drawn(boxes, (1, 1))


def _check_yolo(drawn: Mapping[str, Drawn], place: Path) -> None:
    boxes = np.reshape([box for x in drawn.values() for box in x.boxes], (-1, 4))
    outside = int(overhanging(boxes, np.ones((len(boxes), 2))).sum())
    if outside > MANY * len(boxes):
        likely = "pixels" if boxes.max() > 2 else "corners"
        raise InputError(
            f"{place}: {outside:,} of {len(boxes):,} boxes reach well past their pictures, and "
            f"seem to be in {likely}. A YOLO box is a centre, a width and a height, as shares."
        )
