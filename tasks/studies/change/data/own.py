"""The user's own pairs, listed in pairs.json. docs/change.md gives the format."""

from collections import defaultdict
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, ConfigDict, with_config
from scipy.cluster.hierarchy import DisjointSet

from ....core.errors import InputError
from ....datasets.coco.annotations import OVERHANG, Faults
from ....datasets.documents import check_tree, read_tree
from ....datasets.entries import UNSPLIT, Files
from ....datasets.split import divide
from ..settings import Data
from .kinds import NONE
from .pair import Box, Pair, Splits, read_captions, view_files

PAIRS_FILE = "pairs.json"
_SPELLINGS = {"color": "colour", "val": "validation", "valid": "validation"}


def _spelled(name: Any) -> Any:
    plain = name.strip().lower() if isinstance(name, str) else None
    return _SPELLINGS.get(plain, plain) if plain else name


_Spelled = BeforeValidator(_spelled)
_Lone = BeforeValidator(lambda x: [x] if isinstance(x, str) else x)
Kind = Annotated[Literal["none", "colour", "material", "add", "drop", "move"], _Spelled]


@with_config(ConfigDict(extra="forbid", coerce_numbers_to_str=True))
@dataclass(frozen=True)
class Listed:
    before: str
    after: str
    captions: Annotated[list[str], _Lone]
    split: Annotated[Literal["train", "validation", "test"], _Spelled] | None = None
    kinds: Annotated[tuple[Kind, ...], _Lone] | None = None
    objects: Annotated[tuple[str, ...], _Lone] = ()
    boxes_before: list[Box] | None = None
    boxes_after: list[Box] | None = None


def read_own(path: Path, settings: Data, _: Faults) -> Splits:
    files = Files(path)
    file = files.only(PAIRS_FILE).file
    listed: list[Listed] = check_tree(read_tree(file), list[Listed], file)
    if not listed:
        raise InputError(f"{file}: lists no pair.")
    any_boxes = any(x.boxes_before or x.boxes_after for x in listed)
    pairs, together, firsts = [], DisjointSet(range(len(listed))), {}
    for index, item in enumerate(listed):
        place = f"{file}: [{index}]"
        if (item.split is None) != (listed[0].split is None):
            raise InputError(f"{place}: give every pair a split, or none.")
        entries = [
            files.picture(x, item.split or UNSPLIT, place) for x in (item.before, item.after)
        ]
        for entry in entries:
            first = firsts.setdefault(str(entry.file), index)
            together.merge(first, index)
            if listed[first].split != item.split:
                raise InputError(f"{place}: {entry.name} is also in [{first}], of another split.")
        boxes = _boxes(item, place) if any_boxes else None
        pair = Pair(
            id=str(index),
            captions=read_captions(item.captions, place),
            view=partial(view_files, entries, boxes, partial(_check_box, place)),
            kinds=item.kinds or None,
            objects=item.objects,
        )
        pairs.append(pair)
    given = defaultdict(list)
    for scene in sorted(map(sorted, together.subsets())):
        given[listed[scene[0]].split or UNSPLIT].append([pairs[index] for index in scene])
    if len(given) > 1 and "train" not in given:
        raise InputError(f"{file}: no pair has the split train.")
    return divide(given, settings)


def _boxes(item: Listed, place: str) -> list[list[Box]] | None:
    boxes = [item.boxes_before or [], item.boxes_after or []]
    if item.kinds and "none" in item.kinds and (any(boxes) or item.kinds != NONE):
        raise InputError(f"{place}: has the kind none, and also a change.")
    return boxes if any(boxes) or item.kinds == NONE else None


def _check_box(place: str, box: Box, size_wh: tuple[int, int]) -> bool:
    rule = "A box is x, y, width and height in pixels."
    for start, length, side in zip(box[:2], box[2:], size_wh, strict=True):
        slack, within = OVERHANG * side, min(start + length, side) - max(start, 0)
        if not (within > 0 and start >= -slack and start + length <= side + slack):
            cause = "is empty or outside its picture, which is {}×{}".format(*size_wh)
            raise InputError(f"{place}: the box {[*box]} {cause}. {rule}")
    if max(box) <= 1:
        raise InputError(f"{place}: the box {[*box]} is in shares of the picture. {rule}")
    return True
