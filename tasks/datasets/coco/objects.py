"""A COCO document's objects, in the frame of the picture on which they were drawn."""

from collections import defaultdict
from collections.abc import Mapping
from importlib.resources.abc import Traversable
from typing import Any, NamedTuple

import numpy as np

from ...core.errors import InputError
from ..boxes import EMPTY, FEW, Box, Faults, around_turned, as_shares, check_convention, overhanging
from ..picture import Shape, read_shape
from .document import Annotation, Document, Image

Size = tuple[int, int]  # width and height


class Thing(NamedTuple):
    category: str
    box_xywh: Box  # in shares of the picture, and within it
    segmentation: Any
    is_crowd: bool = False  # whether it stands for many


class Objects(NamedTuple):
    """By the image's id. An image whose frame cannot be told is in neither."""

    sizes_wh: dict[str, Size]
    things: dict[str, list[Thing]]


def read_objects(
    document: Document,
    images: Mapping[str, Image],
    files: Mapping[str, Traversable],
    faults: Faults,
) -> Objects:
    """`files` has the pictures, of those images for which they are at hand."""
    names = {category.id: category.name for category in document.categories}
    if len(names) < len({(x.id, x.name) for x in document.categories}):
        raise InputError(f"{document.place}: categories: two of them have one id.")
    drawn = _drawn(document, images, names, faults)
    sizes = _frames(document, images, files, drawn, faults)
    kept = [(box, sizes[key]) for key in sizes for box, _ in drawn[key]]
    check_convention([box for box, _ in kept], [size for _, size in kept], document.place)
    things: dict[str, list[Thing]] = {key: [] for key in sizes}
    for key, own in things.items():
        for box, annotation in drawn[key]:
            if shares := as_shares(box, sizes[key]):
                name = names[str(annotation.category_id)]
                own.append(Thing(name, shares, annotation.segmentation, bool(annotation.iscrowd)))
            else:
                faults[EMPTY] += 1
    return Objects(sizes, things)


def _drawn(
    document: Document, images: Mapping[str, Image], names: Mapping[str, str], faults: Faults
) -> dict[str, list[tuple[Box, Annotation]]]:
    drawn, unnamed = defaultdict(list), []
    objects = [
        (index, x) for index, x in enumerate(document.annotations) if x.bbox or x.category_id
    ]
    for index, annotation in objects:
        if annotation.category_id not in names:
            unnamed.append((index, annotation.category_id))
            faults["object[s] of unknown categories, left out"] += 1
        elif annotation.image_id not in images:
            faults["object[s] of unknown images, left out"] += 1
        elif annotation.bbox is None:
            faults[EMPTY] += 1
        else:
            box = (
                around_turned(annotation.bbox, annotation.rotation) if annotation.rotation else None
            )
            drawn[annotation.image_id].append((box or annotation.bbox, annotation))
    if len(unnamed) > max(1, FEW * len(objects)):
        [(index, key), *_] = unnamed
        cause = f"category_id {key} is not among the categories"
        raise InputError(f"{document.place}: annotations[{index}]: {cause}.")
    return drawn


def _frames(
    document: Document,
    images: Mapping[str, Image],
    files: Mapping[str, Traversable],
    drawn: Mapping[str, list[tuple[Box, Annotation]]],
    faults: Faults,
) -> dict[str, Size]:
    """Some tools give a turned picture's stored size, and yet draw on it upright."""
    sizes, doubtful = {}, []
    for key, image in images.items():
        shape = read_shape(files[key]) if key in files else None
        if image.width and image.height:
            sizes[key] = image.width, image.height
            if shape and drawn[key] and _is_on_its_side(sizes[key], shape):
                doubtful.append(key)
        elif shape:
            sizes[key] = shape.size_wh
        else:
            faults["image[s] of unknown size, left out"] += 1
    if not doubtful:
        return sizes
    boxes = np.array([box for key in doubtful for box, _ in drawn[key]])
    stored = np.array([sizes[key] for key in doubtful for _ in drawn[key]])
    fits = [not overhanging(boxes, x, 0.01).any() for x in (stored, stored[:, ::-1])]
    if document.draws_upright or fits == [False, True]:
        return sizes | {key: (sizes[key][1], sizes[key][0]) for key in doubtful}
    if fits == [True, False]:
        return sizes
    example = images[doubtful[0]].file_name
    if len(doubtful) > max(1, FEW * len(sizes)):
        raise InputError(
            f"{document.place}: {len(doubtful):,} pictures, such as {example}, "
            "have an EXIF tag that turns them, and the width and height of before the turn. Their "
            "boxes could be drawn either way. If they were drawn upright, swap width and height; "
            "if not, remove the tags."
        )
    faults["image[s] whose boxes may or may not follow an EXIF tag, left out"] += len(doubtful)
    return {key: size for key, size in sizes.items() if key not in doubtful}


def _is_on_its_side(size_wh: Size, shape: Shape) -> bool:
    (width, height), (across, down) = size_wh, shape.size_wh
    return shape.turned and (width - height) * (across - down) < 0
