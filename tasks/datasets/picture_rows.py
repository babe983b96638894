"""Pictures and masks that are handed over as rows. A PIL image is read as its file would be."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from ..core.errors import InputError
from ..core.names import within_their_folder
from .evidence import evidence_from_mask
from .maps.arrays import Arrays
from .maps.fitting import Fitting
from .maps.groups import given_groups
from .maps.masks import Evidence, EvidenceMask, from_masks, read_mask
from .marked_pictures import MarkedPictures, Pair, no_evidence
from .picture import Held, Picture
from .records import Columns, as_rows, class_names, fields_of
from .values import as_array

KEYS = ("image", "mask", "label", "id", "group")


def in_memory(
    examples: Any,
    columns: Columns | None = None,
    objects: Sequence[int] = (),
    by_tile: bool = False,
    place: str = "examples",
) -> MarkedPictures:
    """If the evidence is `by_tile`, no mask is needed. A torch Dataset is read on demand."""
    rows, columns = as_rows(examples, place), columns or {}

    @lru_cache(1)
    def fields(example: int) -> dict[str, Any]:
        return _fields(rows[example], columns, f"{place}[{example}]")

    def field(key: str, example: int) -> Any:
        if key not in (found := fields(example)):
            advice = " --view mosaic needs none." * (key == "mask")
            raise InputError(
                f"{place}[{example}]: has no {key}, but {', '.join(found) or 'nothing'}. Name its "
                f"column with --columns {key}=NAME (in Python, `columns=`).{advice}"
            )
        return found[key]

    def mask(example: int) -> np.ndarray:
        given, where = field("mask", example), f"{place}[{example}]"
        file = _as_file(given, where)
        return read_mask(file, bool(objects)) if file else as_array(given, f"{where}: mask")

    def read(example: int) -> Pair:
        given, where = field("image", example), f"{place}[{example}]"
        marked = evidence.read(example)
        if file := _as_file(given, where):
            picture = fitting.read(file, names[example], marked, None)
        else:
            picture = _as_pixels(given, where)
            fitting.check(where, names[example], picture.shape[:2], marked)
        size = picture.shape[0], picture.shape[1]
        return picture, marked.on(size).reshape(size)

    count, names = len(rows), [*map(str, range(len(rows)))]
    if not count:
        return MarkedPictures(place=place, names=names, read=read)
    field("image", 0)
    if by_tile:
        evidence = no_evidence(names)
    elif objects or _as_file(field("mask", 0), place):
        evidence = from_masks(Arrays(place, count, mask), objects)
    else:
        evidence = Evidence(place, count, lambda n: _as_shares(mask(n), f"{place}[{n}]"), None, [])
    keys = [x for x in ("label", "id", "group") if x in fields(0)]
    if isinstance(getattr(rows, "features", None), Mapping):  # it would decode every picture
        own = [k for k, x in rows.features.items() if type(x).__name__ == "Image"]  # type: ignore
        rest = {k: x for k, x in columns.items() if k in keys}
        table = [fields_of(x, rest, place) for x in rows.remove_columns(own)]  # type: ignore
    else:
        table = [{k: fields(n).get(k) for k in keys} for n in range(count)]
    names = within_their_folder([str(x.get("id")) for x in table]) if "id" in keys else names
    fitting = Fitting(evidence)
    found = MarkedPictures(
        place=place, names=names, read=read, notes=evidence.notes, doubts=fitting.notes
    )
    if "group" in keys:
        found = replace(found, grouping=given_groups([x.get("group") for x in table], names))
    if "label" not in keys:
        return found
    labels = [_as_label(x.get("label"), f"{place}[{n}]") for n, x in enumerate(table)]
    return replace(found, labels=labels, classes=class_names(examples, columns))


def _fields(row: Any, columns: Columns, place: str) -> dict[str, Any]:
    if isinstance(row, Mapping):
        return fields_of(row, columns, place)
    if not isinstance(row, tuple | list) or len(row) not in (2, 3):
        raise InputError(f"{place}: must be (picture, mask), or with a label too.")
    is_label = isinstance(row[1], int) or getattr(row[1], "ndim", None) == 0
    is_label |= isinstance(row[1], str) and not Path(row[1]).suffix
    return dict(zip(("image", "label") if is_label else KEYS, row, strict=False))


def _as_file(given: Any, place: str) -> Picture | None:
    """A PIL image, a path, or the bytes of a file, as Hugging Face stores them. None for arrays."""
    if isinstance(given, Mapping):
        given = given.get("bytes") or given.get("path")
    if isinstance(given, Image.Image | bytes):
        return Held(given, place)
    return Path(given).expanduser() if isinstance(given, str | os.PathLike) else None


def _as_shares(mask: np.ndarray, place: str) -> EvidenceMask:
    mask = mask[0] if mask.ndim == 3 and len(mask) == 1 else mask
    try:
        evidence_from_mask(mask, (1, 1))
    except InputError as error:
        raise InputError(f"{place}: {error}") from error
    return EvidenceMask(mask.shape, partial(evidence_from_mask, mask))


def _as_pixels(given: Any, place: str) -> np.ndarray:
    array = as_array(given, place)
    if array.ndim == 3 and array.dtype == np.uint8 and array.shape[2] == 3:
        return array
    if array.ndim == 3 and array.dtype.kind == "f" and len(array) <= min(array.shape[1:]):
        return array.astype(np.float32).transpose(1, 2, 0)
    raise InputError(
        f"{place}: a picture is a PIL image, [height, width, 3] in uint8, or the model's input "
        f"[channels, height, width] in floats; not {[*array.shape]} of {array.dtype.name}."
    )


def _as_label(given: Any, place: str) -> str | int:
    label = given.tolist() if hasattr(given, "tolist") else given
    if not isinstance(label, str | int):
        raise InputError(f"{place}: its label must be a name or a class's number.")
    return label if isinstance(label, str) else int(label)
