"""Objects in COCO's, Pascal VOC's or YOLO's format, or boxes listed by picture -> evidence."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache, partial
from itertools import compress, zip_longest
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

import numpy as np

from ...core.counts import counted
from ...core.errors import InputError
from ...core.files import read_limited
from ...core.yaml import read_document
from ..boxes import (
    EMPTY,
    FEW,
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
from ..coco.masks import is_outline, read_mask
from ..coco.objects import read_objects
from ..documents import check_tree, listed_boxes, read_tree
from ..evidence import evidence_from_boxes, evidence_from_mask
from ..lists import number as finite
from ..picture import read_shape
from ..walk import walk
from .masks import Evidence, EvidenceMask, MarkedObject
from .matching import by_name, read_names

MAX_BYTES = 2**20  # of one picture's file
CANVAS = 512  # pixels a side, on which YOLO's polygons are drawn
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
    outlines: Sequence[Any] = ()  # of each box: COCO's `segmentation` in pixels, or None
    fault: InputError | None = None  # if its file is damaged
    numbers: Sequence[str] = ()  # of each box's class, in YOLO's format
    crowds: Sequence[bool] = ()  # whether each box is round many objects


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
            drawn = _read_each(named, lambda name, x: _read_voc(x, own.get(name), faults))
            _check(drawn, path, "A VOC box is two corners, in pixels.")
        else:
            drawn = _read_each(named, lambda _, x: _read_yolo(x))
            _check_yolo(drawn, path)
    labels, which = None, "each picture's objects"
    if main_kind and any(x.kinds for x in drawn.values()):
        drawn = {name: _of_main_kind(x) for name, x in drawn.items()}
        labels = [next(iter(x.kinds), None) for x in drawn.values()]
        which = "the objects of the kind whose boxes cover most of each picture"
    every = [*drawn.items()]
    faults[EMPTY] += sum(not as_shares(box, x.size_wh) for _, x in every for box in x.boxes)
    outlined = sum(outline is not None for _, x in every for outline in x.outlines)
    if outlined:
        faults["object[s] [has|have] no mask, and [counts|count] by [its|their] box"] = (
            sum(len(x.boxes) for _, x in every) - outlined
        )
    notes = [
        f"The evidence is {which}, by their {'masks' if outlined else 'boxes'} in {kind} format."
    ]
    notes += [f"{counted(count, fault)}." for fault, count in faults.items() if count]

    def read_one(index: int) -> EvidenceMask:
        name, own = every[index]
        return _as_marked(own, f"{path}, {name}")

    def objects_of(index: int) -> list[MarkedObject]:
        name, own = every[index]
        return [*_each_object(own, f"{path}, {name}", names)]

    names, has_kinds = (
        cache(partial(_yolo_names, path)),
        any(x.kinds or x.numbers for _, x in every),
    )
    objects = objects_of if has_kinds and not main_kind else None
    return Evidence(str(path), len(drawn), read_one, [*drawn], notes, labels, objects)


def _each_object(
    drawn: Drawn, place: str, names: Callable[[], Mapping[int, str]]
) -> Iterator[MarkedObject]:
    """A box round a crowd is none, as in the training of detectors."""
    columns = drawn.boxes, drawn.kinds, drawn.numbers, drawn.outlines, drawn.crowds
    for box, kind, number, outline, is_crowd in zip_longest(*columns):
        if number is not None:
            if not re.fullmatch(r"\d{1,9}(\.0*)?", number):
                raise InputError(f"{place}: the class {number!r:.40} is no whole number.")
            kind = int(float(number))
            if names() and not (kind := names().get(kind)):
                raise InputError(f"{place}: the class {number} is not in the list of their names.")
        if not is_crowd and (shares := as_shares(box, drawn.size_wh)):
            alone = Drawn([box], drawn.size_wh, outlines=[outline])
            yield MarkedObject(kind, shares, partial(_as_marked, alone, place))


def _yolo_names(folder: Path) -> dict[int, str]:
    """Read the names of YOLO's classes, from beside its boxes or from the two folders above."""
    for place in (folder, *folder.absolute().parents[:2]):
        for file in sorted(place.iterdir()):
            if file.name.lower() in ("classes.txt", "labels.txt", "obj.names"):
                return dict(enumerate(read_names(file)))
            if file.name.lower() in ("data.yaml", "data.yml", "dataset.yaml"):
                listed = read_document(file, "names").get("names")
                names = dict(enumerate(listed)) if isinstance(listed, list) else listed
                return {
                    k: str(x) for k, x in check_tree(names, dict[int, Any], file, "names").items()
                }
    return {}


def _read_each(files: Mapping[str, Path], read: Callable[[str, Path], Drawn]) -> dict[str, Drawn]:
    """A few damaged files stop nothing yet. Each is named when its example is read."""
    drawn = {}
    for name, file in files.items():
        try:
            drawn[name] = read(name, file)
        except InputError as error:
            drawn[name] = Drawn([], (1, 1), fault=error)
    faults = [x.fault for x in drawn.values() if x.fault]
    if len(faults) > max(1, FEW * len(files)):
        raise faults[0]
    return drawn


def _as_marked(drawn: Drawn, place: str) -> EvidenceMask:
    if drawn.fault:
        raise drawn.fault
    size_hw = None if drawn.size_wh == (1, 1) else drawn.size_wh[::-1]
    height, width = map(int, size_hw or (CANVAS, CANVAS))
    boxes, masks = [], []
    for box, outline in zip_longest(drawn.boxes, drawn.outlines):
        if (mask := read_mask(outline, (width, height), Counter())) is not None:
            masks = [masks[0] | mask if masks else mask]
        elif isinstance(outline, dict):  # whereas a polygon may just be thinner than a pixel
            raise InputError(f"{place}: a run-length mask is damaged or empty.")
        elif shares := as_shares(box, drawn.size_wh):
            boxes.append(shares)
    if not masks:
        return EvidenceMask(size_hw, partial(evidence_from_boxes, boxes, (1, 1)))
    if boxes:
        boxed = evidence_from_boxes(boxes, (1, 1), (height, width)).reshape(height, width)
        masks = [np.maximum(masks[0], boxed)]
    return EvidenceMask(size_hw, partial(evidence_from_mask, masks[0]))


def _of_main_kind(drawn: Drawn) -> Drawn:
    areas = defaultdict(float)
    for (*_, width, height), kind in zip(drawn.boxes, drawn.kinds, strict=True):
        areas[kind] += width * height
    main = max(areas, key=areas.__getitem__, default="")
    kept = [x == main for x in drawn.kinds]
    boxes, outlines = ([*compress(x, kept)] for x in (drawn.boxes, drawn.outlines))
    return drawn._replace(boxes=boxes, kinds=[main] * len(boxes), outlines=outlines)


def _with_box(node: dict[str, Any]) -> dict[str, Any]:
    """Give an object that has only a mask the box around it."""
    if not node.get("bbox") and (outline := node.get("segmentation")):
        with suppress(ValueError, TypeError, KeyError):
            if isinstance(outline, dict):
                mask = read_mask(outline, outline["size"][::-1], Counter())
                points = np.argwhere(np.asarray(mask, bool))[:, ::-1] + np.array([[[0]], [[1]]])
            else:
                points = np.hstack(outline).astype(float)
            node["bbox"] = _around(points.reshape(-1, 2))
    return slim(node, with_masks=True)


def _around(points: np.ndarray) -> Box:
    return (*points.min(0).tolist(), *np.ptp(points, axis=0).tolist())


def _read_json(
    file: Path, pictures: Mapping[str, Path], faults: Faults
) -> tuple[str, dict[str, Drawn]]:
    tree = read_tree(file, _with_box)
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
            outlines = [x.segmentation if is_outline(x.segmentation, size) else None for x in own]
            drawn[image.file_name] = Drawn(
                boxes, size, [x.category for x in own], outlines, crowds=[x.is_crowd for x in own]
            )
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
            faults["image[s] of unknown size, left out"] += 1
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
    boxes, outlines, classes = [], [], []
    for place, line in enumerate(read_limited(file, MAX_BYTES).splitlines(), start=1):
        if not (fields := line.split()):
            continue
        try:
            numbers = fields[1:5] if len(fields) == 6 else fields[1:]  # without a confidence
            points = np.reshape([finite(x.decode()) for x in numbers], (-1, 2))
            centre, sides, *others = points
        except ValueError as error:
            raise InputError(
                f"{file}, line {place}: expected a class, and a box's centre, width and height or "
                f"a polygon's points; found {line.decode(errors='replace')!r:.80}."
            ) from error
        boxes.append(_around(points) if others else (*(centre - sides / 2), *sides))
        outlines.append([(CANVAS * points).ravel().tolist()] if others else None)
        classes.append(fields[0].decode("utf-8-sig", "replace"))
    return Drawn(boxes, (1, 1), outlines=outlines, numbers=classes)


def _check_yolo(drawn: Mapping[str, Drawn], place: Path) -> None:
    lines = [np.reshape(y, (-1, 2)) for x in drawn.values() for y in x.outlines if y]
    # A pose is a box and then its keypoints, which lie in that box or, if hidden, at 0.
    within = [(abs(x[2:] - x[0]) <= 0.55 * x[1]).all(1) | ~x[2:].any(1) for x in lines]
    if lines and len({*map(len, lines)}) == 1 and len(lines[0]) > 4 and np.mean(within) > 0.99:
        cause = "its lines seem to be boxes with keypoints, and not polygons"
        raise InputError(f"{place}: {cause}. Keep the first five numbers of each.")
    boxes = np.reshape([box for x in drawn.values() for box in x.boxes], (-1, 4))
    outside = int(overhanging(boxes, np.ones((len(boxes), 2))).sum())
    if outside > MANY * len(boxes):
        likely = "pixels" if boxes.max() > 2 else "corners"
        raise InputError(
            f"{place}: {outside:,} of {len(boxes):,} boxes reach well past their pictures, and "
            f"seem to be in {likely}. A YOLO box is a centre, a width and a height, as shares."
        )
