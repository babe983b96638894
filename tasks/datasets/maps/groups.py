"""Which examples were not sampled apart: the groups that a user gives, and copies of a picture."""

import hashlib
import os
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from ...core.counts import counted
from ...core.errors import InputError
from ..tables import open_table, reading_text
from .columns import find_columns, plain, scalar
from .matching import by_name

Groups = str | os.PathLike[str] | Sequence[Any] | Mapping[Any, Any]

SIDE = 16  # of the thumbnails by which pictures are compared
# The most that a cell of a copy's thumbnail differs by: as a share of the picture's contrast, and
# in its share of evidence.
NEAR, NEAR_EVIDENCE = 0.06, 0.15
NEIGHBOURS = 16  # with which each thumbnail is compared
DETAILED = 16  # distinct values, below which two maps may be equal by chance
_COLUMNS = ("name", "group")


def given_groups(groups: Groups, names: Sequence[str], in_order: bool = True) -> np.ndarray:
    """Number each example's group from 0. A bare sequence needs examples that are `in_order`."""
    place = "groups"
    values: list[Any]
    if isinstance(groups, str | os.PathLike):
        place, groups = os.fspath(groups), read_groups(Path(groups).expanduser())
    elif isinstance(groups, pd.Series) and all(isinstance(x, str) for x in groups.to_dict()):
        groups = groups.to_dict()
    if isinstance(groups, Mapping):
        found = by_name(names, {str(name): x for name, x in groups.items()}, place)
        if lacking := [name for name in names if name not in found]:
            raise InputError(f"{place}: has no group for {lacking[0]}.")
        values = [found[name] for name in names]
    elif not isinstance(groups, Iterable):
        raise InputError("groups: must be a sequence, a mapping from name to group, or a path.")
    elif not in_order:
        raise InputError("groups: a folder's files have no order. Map each name to its group.")
    elif len(values := [*groups]) != len(names):
        raise InputError(f"groups: has {len(values):,} values for {len(names):,} examples.")
    keys = [scalar(x.tolist() if hasattr(x, "tolist") else x) for x in values]
    if None in keys:
        raise InputError(f"{place}: the group of {names[keys.index(None)]} is empty.")
    return numbered(keys)


def read_groups(path: Path) -> dict[str, str]:
    groups: dict[str, str] = {}
    with reading_text(path) as file:
        table = open_table(file, path, lambda x: {*_COLUMNS} <= {*map(plain, x)}, "name and group")
        places = [*map(table.header.index, find_columns(table.header, _COLUMNS, (), path).values())]
        for line, cells in table.rows:
            name, group = (cells[x] for x in places)
            if groups.setdefault(name, group) != group:
                raise InputError(f"{path}, line {line}: gives {name} a second group.")
    return groups


def numbered(keys: Iterable[Hashable]) -> np.ndarray:
    """Number the distinct keys from 0, in the order in which they first appear."""
    numbers: dict[Hashable, int] = {}
    return np.array([numbers.setdefault(key, len(numbers)) for key in keys], int)


def join_groups(
    given: np.ndarray | None, copies: np.ndarray, names: Sequence[str], same: str = "picture"
) -> tuple[np.ndarray, list[str]]:
    """Join the examples that share a given group or are copies, and give the notes that say so."""
    originals = _first_of_each(copies)
    links = [originals] if given is None else [originals, _first_of_each(given)]
    examples = np.arange(len(names))
    groups, notes = _connected(len(names), np.tile(examples, len(links)), np.concatenate(links)), []
    if len(repeats := np.flatnonzero(originals != examples)):
        pair = f"{names[int(repeats[0])]}, as {names[int(originals[repeats[0]])]}"
        notes.append(
            f"{counted(len(repeats), 'example[s] [repeats|repeat]')} another's {same}. The first "
            f"is {pair}."
        )
    if notes or given is not None:
        counts = f"{len(names):,} examples are {counted(groups.max() + 1, 'group[s]')}"
        notes.append(f"The {counts}, and a group counts as one sample.")
    return groups, notes


class Copies:
    """Finds the pictures that are equal, or that differ only as a re-encoded or resized copy does.

    The second kind must have the same evidence too, since a small object may be all that differs.
    """

    def __init__(self) -> None:
        self._digests: list[bytes] = []
        self._thumbnails: dict[int, tuple[np.ndarray, np.ndarray]] = {}

    def add(self, picture: np.ndarray, evidence: np.ndarray) -> bytes:
        """Take a picture [height, width, channels] and shares at any size, and give its digest."""
        if picture.dtype == np.uint8:
            mask = np.rint(255 * evidence).astype(np.uint8)
            self._thumbnails[len(self._digests)] = _thumbnail(picture), _thumbnail(mask)
        self._digests.append(digest_of(picture))
        return self._digests[-1]

    def groups(self) -> np.ndarray:
        originals = _first_of_each(numbered(self._digests))
        distinct = [x for x in self._thumbnails if originals[x] == x]
        links = np.array([*enumerate(originals), *self._near_pairs(distinct)])
        return _connected(len(originals), links[:, 0], links[:, 1])

    def _near_pairs(self, examples: Sequence[int]) -> Iterable[tuple[int, int]]:
        from scipy.spatial import KDTree

        if len(examples) < 2:
            return
        pictures, masks = map(np.array, zip(*map(self._thumbnails.get, examples), strict=True))
        contrast = np.ptp(pictures, axis=(1, 2)).max(1)
        coarse = pictures.reshape(-1, 4, SIDE // 4, 4, SIDE // 4 * 3).mean((2, 4))
        points = coarse.reshape(len(examples), -1)
        _, nearest = KDTree(points).query(points, NEIGHBOURS, distance_upper_bound=255 * NEAR)
        for own, found in enumerate(np.asarray(nearest)):
            others = found[found < len(examples)]
            apart = abs(pictures[others].astype(int) - pictures[own]).max((1, 2, 3))
            moved = abs(masks[others].astype(int) - masks[own]).max((1, 2))
            is_near = apart < NEAR * np.minimum(contrast[others], contrast[own])
            is_near &= moved <= NEAR_EVIDENCE * masks[own].max()
            yield from ((examples[own], examples[x]) for x in others[is_near])


def copied_maps(
    count: int, read_map: Callable[[int], np.ndarray], read_rest: Callable[[int], list[np.ndarray]]
) -> np.ndarray:
    """Group the examples whose first map is equal, as is the rest: their other maps and evidence.

    A map with few values, or one that recurs with other evidence, does not identify a picture.
    """
    by_map, groups = defaultdict(list), np.arange(count)
    for example in range(count):
        by_map[digest_of(read_map(example))].append(example)
    for first, *others in (x for x in by_map.values() if len(x) > 1):
        weights = read_map(first)
        # A blob that was drawn around the evidence repeats its values, by its symmetry.
        enough = np.clip(0.75 * np.count_nonzero(weights), DETAILED, 128)
        if len(np.unique(weights[np.isfinite(weights)])) >= enough:
            rest = [*map(digest_of, read_rest(first))]
            if all([*map(digest_of, read_rest(x))] == rest for x in others):
                groups[others] = first
    return groups


def digest_of(array: np.ndarray) -> bytes:
    return hashlib.sha256(str(array.shape).encode() + array.tobytes()).digest()[:16]


def _thumbnail(pixels: np.ndarray) -> np.ndarray:
    return np.asarray(Image.fromarray(pixels).resize((SIDE, SIDE), Image.Resampling.BILINEAR))


def _first_of_each(groups: np.ndarray) -> np.ndarray:
    _, first, places = np.unique(groups, return_index=True, return_inverse=True)
    return first[places]


def _connected(count: int, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    links = coo_array((np.ones(len(first), bool), (first, second)), shape=(count, count))
    return numbered(connected_components(links, directed=False)[1].tolist())
