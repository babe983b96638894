"""The user's own pairs, listed in pairs.json. docs/change.md gives the format."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, ConfigDict, with_config
from scipy.cluster.hierarchy import DisjointSet

from ....core.errors import InputError
from ....datasets.boxes import EMPTY, FEW, Box, Faults, as_shares, check_convention
from ....datasets.documents import MaybeBox, check_tree, read_tree
from ....datasets.entries import UNSPLIT, Entry, Files
from ....datasets.picture import read_picture, read_shape
from ....datasets.split import divide
from ....datasets.text import Words, tokenise
from ..settings import Data
from .kinds import NONE
from .pair import Pair, Splits, read_captions, view_files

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
    captions: Annotated[list[str | None] | None, _Lone]
    split: Annotated[Literal["train", "validation", "test"], _Spelled] | None = None
    kinds: Annotated[tuple[Kind, ...], _Lone] | None = None
    objects: Annotated[tuple[str, ...], _Lone] = ()
    boxes_before: list[MaybeBox] | None = None
    boxes_after: list[MaybeBox] | None = None


def read_own(path: Path, settings: Data, faults: Faults) -> Splits:
    files = Files(path)
    file = files.only(PAIRS_FILE).file
    every: list[Listed] = check_tree(read_tree(file), list[Listed], file)
    if not every:
        raise InputError(f"{file}: lists no pair.")
    for index, item in enumerate(every):
        if (item.split is None) != (every[0].split is None):
            raise InputError(f"{file}: [{index}]: give every pair a split, or none.")
    usable = _usable(every, files, str(file), faults)
    listed = {index: every[index] for index in usable}
    any_boxes = any(x.boxes_before or x.boxes_after for x in listed.values())
    pairs, together, firsts = {}, DisjointSet(listed), {}
    drawn: list[tuple[Box, tuple[int, int]]] = []  # each with its picture's size
    for index, item in listed.items():
        place, (entries, captions) = f"{file}: [{index}]", usable[index]
        for entry in entries:
            first = firsts.setdefault(str(entry.file), index)
            together.merge(first, index)
            if listed[first].split != item.split:
                raise InputError(f"{place}: {entry.name} is also in [{first}], of another split.")
        boxes = _boxes(item, place) if any_boxes else None
        for entry, own in zip(entries, boxes or (), strict=False):
            if own and (shape := read_shape(entry.file)):
                drawn += [(box, shape.size_wh) for box in own]
        pairs[index] = Pair(
            id=str(index),
            captions=captions,
            view=partial(view_files, entries, boxes, lambda box, size: bool(as_shares(box, size))),
            kinds=item.kinds or None,
            objects=item.objects,
        )
    check_convention([box for box, _ in drawn], [size for _, size in drawn], file)
    faults[EMPTY] += sum(not as_shares(*x) for x in drawn)
    faults[EMPTY] += sum(
        [*(x.boxes_before or ()), *(x.boxes_after or ())].count(None) for x in listed.values()
    )
    given = defaultdict(list)
    for scene in sorted(map(sorted, together.subsets())):
        given[listed[scene[0]].split or UNSPLIT].append([pairs[index] for index in scene])
    if len(given) > 1 and "train" not in given:
        raise InputError(f"{file}: no pair has the split train.")
    return divide(given, settings)


def _usable(
    listed: list[Listed], files: Files, file: str, faults: Faults
) -> dict[int, tuple[list[Entry], list[Words]]]:
    """Give each pair's pictures and captions. One that lacks either is left out, up to 1 in 20."""
    usable, errors, check = {}, {}, cache(lambda entry: read_picture(entry.file, 8) is None)
    for index, item in enumerate(listed):
        place, texts = f"{file}: [{index}]", [x for x in item.captions or () if x and tokenise(x)]
        try:
            captions = read_captions(texts, place)
            names = item.before, item.after
            entries = [files.picture(x, item.split or UNSPLIT, place) for x in names]
            for entry in entries:
                check(entry)
        except InputError as error:
            errors[index] = error
            if len(errors) > min(max(1, FEW * len(listed)), len(listed) - 1):
                raise next(iter(errors.values())) from None
            continue
        usable[index] = entries, captions
        faults["empty caption[s], left out"] += len(item.captions or ()) - len(texts)
    if errors:
        cause = "pair[s] without a usable caption or picture, left out"
        faults[f"{cause}. The first is [{min(errors)}]"] += len(errors)
    return usable


def _boxes(item: Listed, place: str) -> list[list[Box]] | None:
    boxes = [[box for box in own or () if box] for own in (item.boxes_before, item.boxes_after)]
    if item.kinds and "none" in item.kinds and (any(boxes) or item.kinds != NONE):
        raise InputError(f"{place}: has the kind none, and also a change.")
    return boxes if any(boxes) or item.kinds == NONE else None
