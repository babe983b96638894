"""Which map goes with which mask and picture: by name, or for a bare array by the names' order."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, Protocol, TypeVar

from ...core.counts import counted
from ...core.errors import InputError, near_miss
from ...core.files import read_limited
from ...core.names import as_text
from ..picture import SUFFIXES

T = TypeVar("T")

MAX_BYTES = 2**28
_ENDINGS = re.compile(f"({'|'.join(map(re.escape, (*SUFFIXES, '.npy', '.xml', '.txt')))})+$", re.I)
_TAG = re.compile(r"(?<=.)[_.-][a-z]+$")  # as in cat_1_mask
_GIVE_NAMES = "Give --names, a text file with a name on each line, in the order of the array."


class Listed(Protocol):
    @property
    def place(self) -> str: ...
    @property
    def count(self) -> int: ...
    @property
    def names(self) -> Sequence[str] | None: ...


class Matched(NamedTuple):
    names: list[str]
    places: Sequence[Sequence[int]]  # for each set, where it has each example
    note: str


def read_names(file: Path) -> list[str]:
    try:
        lines = read_limited(file, MAX_BYTES).decode("utf-8-sig").splitlines()
    except UnicodeDecodeError as error:
        raise InputError(f"{file}: is not UTF-8, at byte {error.start}. Save it so.") from error
    return [line.strip() for line in lines if line.strip()]


def match(sets: Sequence[Listed], listed: Listed | None) -> Matched:
    """With a list of names, a named set may hold other examples too."""
    named, bare = [x for x in sets if x.names], [x for x in sets if not x.names]
    first = listed or next(iter(named), sets[0])
    for other in (x for x in sets if x.count != first.count and not (listed and x.names)):
        choice = " To score a part, list it with --names." * bool(first.names and not listed)
        counts = (
            f"{first.place} has {counted(first.count, 'example[s]')}, and {other.place} has "
            f"{other.count:,}"
        )
        raise InputError(f"{counts}.{choice}")
    if not first.names:
        in_order = range(first.count)
        return Matched(
            [*map(str, in_order)], [in_order] * len(sets), "Examples are matched by position."
        )
    names, note = [*first.names], "Examples are matched by name."
    if bare:
        names = names if listed else _sorted(first)
        order = "names" if listed else "sorted names"
        which = " and ".join(x.place for x in bare)
        note = f"{which}: matched, in order, to the {order} of {first.place}."
    places = [_places(names, first.place, x) if x.names else range(x.count) for x in sets]
    return Matched(names, places, note)


def by_name(names: Sequence[str], known: Mapping[str, T], place: str = "") -> dict[str, T]:
    """Look up each of the names that `known` has, however either spells it."""
    own, theirs = _comparable(names, [*known])
    spelled, wanted = {}, {*own}
    for key, name in zip(theirs, known, strict=True):
        if (other := spelled.setdefault(key, name)) != name and key in wanted:
            both = f"{place}: {other} and {name}" if place else f"{known[other]} and {known[name]}"
            raise InputError(f"{both} name one example.")
    return {x: known[spelled[key]] for x, key in zip(names, own, strict=True) if key in spelled}


def _sorted(first: Listed) -> list[str]:
    names = sorted(first.names or ())
    for key in (_natural, str.casefold, lambda name: _ENDINGS.sub("", name)):
        for plain, other in zip(names, sorted(names, key=key), strict=True):
            if plain != other:
                cause = f"{plain} and {other} sort either way, so a bare array's order is unclear"
                raise InputError(f"{first.place}: {cause}. {_GIVE_NAMES}")
    return names


def _natural(name: str) -> list[str | tuple[int, str]]:
    parts = re.split(r"([0-9]+)", name)
    return [(len(x.lstrip("0")), x.lstrip("0")) if n % 2 else x for n, x in enumerate(parts)]


def _places(names: Sequence[str], source: str, other: Listed) -> list[int]:
    others = other.names or ()
    own, theirs = _comparable(names, others)
    for keys, spelled, place in ((own, names, source), (theirs, others, other.place)):
        for key in (x for x, times in Counter(keys).items() if times > 1):
            both = [name for name, its in zip(spelled, keys, strict=True) if its == key][:2]
            raise InputError(f"{place}: {' and '.join(both)} name one example.")
    found = {key: place for place, key in enumerate(theirs)}
    for name in (name for name, key in zip(names, own, strict=True) if key not in found):
        hint = near_miss(name, others[:10_000])
        raise InputError(f"{other.place}: has nothing for {name}, of {source}. {hint}".strip())
    return [found[key] for key in own]


def _comparable(first: Sequence[str], second: Sequence[str]) -> tuple[list[str], list[str]]:
    """Keys for both: with the least taken off by which the most of the first are found."""
    ways = [(a, b) for a in _spellings(first) for b in _spellings(second)]
    return max(ways, key=lambda x: len({*x[0]} & {*x[1]}))


def _spellings(names: Sequence[str]) -> list[list[str]]:
    """Without endings; then also without folders, a tag that all share, or letter case."""
    plain = (as_text(x).replace("\\", "/").removeprefix("./") for x in names)
    ways = [[_ENDINGS.sub("", x) for x in plain]]
    for change in (_without_folders, _without_tag, lambda keys: [x.casefold() for x in keys]):
        ways += [changed for keys in ways if (changed := change(keys)) != keys]
    return ways


def _without_folders(keys: list[str]) -> list[str]:
    names = [x.rpartition("/")[2] for x in keys]
    if len({*names}) == len(names):
        return names
    return ["/".join(x.split("/")[-2:]) for x in keys]  # each class may have its own 1.jpg


def _without_tag(keys: list[str]) -> list[str]:
    tags = {found and found[0] for found in map(_TAG.search, keys)}
    return [_ENDINGS.sub("", _TAG.sub("", x)) for x in keys] if len(tags) == 1 else keys
