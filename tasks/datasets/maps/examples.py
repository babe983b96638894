"""A user's maps, evidence and pictures, matched example by example and read on demand."""

import os
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ...core.errors import InputError
from ...core.names import as_text, last_name, within_their_folder, without_folders
from ..picture import SUFFIXES
from ..walk import walk
from .arrays import MAX_EXAMPLES, Arrays, open_arrays
from .axes import SIGNS, Axes, arrange, check_sign, read_grey, with_sign
from .columns import plain
from .fitting import Fitting, is_crosswise
from .groups import SIDE, Copies, Groups, copied_maps, given_groups, join_groups
from .masks import Evidence, EvidenceMask, from_masks, read_mask, spread_over
from .matching import match, read_names

PICTURE_SIDE = 224
MAX_MAPS = 32  # every pair is compared
_EVIDENCE_KEYS = ("evidence", "masks", "mask")


@dataclass(frozen=True, kw_only=True)
class FileOptions:
    """What the user says of the files."""

    images: str | Path | None = None
    names: str | Path | Sequence[str] | None = None
    axes: Axes | None = None
    sign: str | None = None
    objects: Sequence[int] = ()
    groups: Groups | None = None
    show_examples: bool = True
    main_kind: bool = False  # of a picture's boxes, keep the kind that covers most


class Words(NamedTuple):
    pieces: Sequence[str]  # each segment of a text, with the spaces after it
    question: str | None


@dataclass(frozen=True, kw_only=True)
class Examples:
    names: Sequence[str]
    maps: Mapping[str, Callable[[int], np.ndarray]]  # each gives [layers, heads, height, width]
    evidence: Callable[[int], EvidenceMask]
    groups: np.ndarray  # examples that share one were not sampled apart
    picture: Callable[[int, EvidenceMask], np.ndarray] | None = None  # stretched to a square
    colours: Callable[[int], np.ndarray] | None = None  # that picture for a page, in RGB of uint8
    words: Callable[[int], Words] | None = None
    salience: Callable[[int], list[np.ndarray]] | None = None  # cues, if there is no picture
    foil: Callable[[int], np.ndarray] | None = None  # the evidence for a wrong answer
    columns: Mapping[str, list[Any]] = field(default_factory=dict)  # such as the labels
    notes: Sequence[str] = ()  # how they were read
    is_sound: bool = False  # if so, `colours` gives a spectrogram, and the segments are its times
    may_be_shown: bool = True  # whether a page may hold their pictures, texts and names
    at_hand: Collection[int] | None = None  # those that can be drawn, if not all


def open_examples(
    maps: Sequence[Any], masks: Any, reading: FileOptions, stack: ExitStack
) -> Examples:
    """Each source is a path, or else arrays in memory."""
    batched, pictures = not reading.axes or "n" in reading.axes, _pictures(reading.images)
    sets = _open_maps(maps, masks, stack, batched)
    first = next(iter(sets.values()))
    evidence = open_evidence(masks, pictures, reading, stack, batched or first.count > 1)
    listed = [*sets.values(), evidence]
    if pictures:
        listed.append(Arrays(str(reading.images), len(pictures), np.array, [*pictures]))
    if (own := next((x for x in listed if not 0 < x.count <= MAX_EXAMPLES), None)) is not None:
        raise InputError(
            f"{own.place}: has {own.count:,} examples; the limit is 1 to {MAX_EXAMPLES:,}."
        )
    names, places, note = match(listed, _listed_names(reading.names))
    files, fitting, shown = [*pictures.values()], Fitting(evidence), within_their_folder(names)

    def read_marked(example: int, marked: EvidenceMask) -> np.ndarray:
        return fitting.read(files[places[-1][example]], shown[example], marked, PICTURE_SIDE)

    def read_map(arrays: Arrays, place: Sequence[int], example: int) -> np.ndarray:
        where = f"{arrays.place}, example {names[example]}"
        weights = with_sign(arrange(arrays.read(place[example]), reading.axes, where), reading.sign)
        check_sign(weights, where)
        return weights

    examples = Examples(
        names=shown,
        may_be_shown=reading.show_examples,
        maps={
            k: partial(read_map, x, at) for (k, x), at in zip(sets.items(), places, strict=False)
        },
        evidence=lambda example: evidence.read(places[len(sets)][example]),
        groups=np.arange(len(names)),
        picture=read_marked if files else None,
        columns={
            name: [values[x] for x in places[0]]
            for name, values in first.columns.items()
            if len(values) == first.count
        },
        notes=[
            note,
            *evidence.notes,
            "Each map is taken to cover its whole picture.",
            *([SIGNS[reading.sign]] if reading.sign else []),
        ],
    )
    _check_orientation(examples, evidence.place)
    given = reading.groups
    if isinstance(given, str | os.PathLike | Mapping) or reading.names is not None:
        given = None if given is None else given_groups(given, names)
    elif given is not None:  # in the order of the maps
        in_order = not (
            isinstance(maps[0], str | os.PathLike) and Path(maps[0]).expanduser().is_dir()
        )
        given = given_groups(given, first.names or names, in_order)[[*places[0]]]
    same = "picture" if files else "maps and evidence"
    groups, notes = join_groups(given, _find_copies(examples), shown, same)
    notes, paths = [*examples.notes, *fitting.notes(), *notes], (*maps, masks, reading.images)
    notes = [without_folders(x, (*paths, reading.names)) for x in notes]
    return replace(examples, groups=groups, notes=notes)


def _find_copies(examples: Examples) -> np.ndarray:
    (first, *others), count = examples.maps.values(), len(examples.names)

    def read_rest(example: int) -> list[np.ndarray]:
        return [examples.evidence(example).on((64, 64)), *(read(example) for read in others)]

    if not examples.picture:
        return copied_maps(count, first, read_rest)
    copies, grid = Copies(), (4 * SIDE, 4 * SIDE)
    for example in range(count):
        marked = examples.evidence(example)
        copies.add(examples.picture(example, marked), marked.on(grid).reshape(grid))
    return copies.groups()


def name_sources(sources: Sequence[Any]) -> list[str]:
    """Name each by its file's stem, or if two share one, by as many folders as tell them apart."""
    paths = [Path(x).expanduser() if isinstance(x, str | os.PathLike) else None for x in sources]
    names = [(last_name(x) if x.is_dir() else as_text(x.stem)) if x else "map" for x in paths]
    parts = [x.resolve().parts if x else ("map",) for x in paths]
    for depth in range(1, max(map(len, parts)) + 1):
        names = [
            as_text("/".join(own[-depth:])) if names.count(name) > 1 else name
            for name, own in zip(names, parts, strict=True)
        ]
    if len({*names}) < len(names):
        raise InputError(f"{max(names, key=names.count)}: is given twice.")
    return names


def _evidence_key(keys: Iterable[str]) -> str | None:
    by_name = {plain(key): key for key in keys}
    return next((by_name[x] for x in _EVIDENCE_KEYS if x in by_name), None)


def _is_one(source: Any, masks: Any) -> bool:
    if isinstance(source, str | os.PathLike) and isinstance(masks, str | os.PathLike):
        return Path(source).expanduser().resolve() == Path(masks).expanduser().resolve()
    return source is masks


def _open_maps(
    sources: Sequence[Any], masks: Any, stack: ExitStack, batched: bool
) -> dict[str, Arrays]:
    sets = {}
    for name, source in zip(name_sources(sources), sources, strict=True):
        found = open_arrays(source, "maps", stack, batched, read_grey)
        if _is_one(source, masks) and (key := _evidence_key(found)):
            del found[key]
        if not found or "valid" in map(plain, found):
            raise InputError(
                f"{source}: must hold maps, and no `valid`; give those their own sizes."
            )
        for key, arrays in found.items():
            several = len(found) > 1 or isinstance(source, Mapping)
            sets[(key if len(sources) == 1 else f"{name}: {key}") if several else name] = arrays
    if len(sets) > MAX_MAPS:
        raise InputError(
            f"{len(sets):,} sets of maps are over the limit of {MAX_MAPS}. If each array is one "
            'example\'s, give --axes without n, such as "c h w".'
        )
    return sets


def open_evidence(
    source: Any, pictures: Mapping[str, Path], reading: FileOptions, stack: ExitStack, batched: bool
) -> Evidence:
    from .box_files import open_boxes  # `sdc doctor --gpu` does without its libraries

    is_path = isinstance(source, str | os.PathLike)
    if is_path and (boxes := open_boxes(Path(source).expanduser(), pictures, reading.main_kind)):
        if reading.objects:
            raise InputError(f"{source}: has boxes, and --object picks among a mask's values.")
        return boxes
    read = partial(read_mask, as_numbers=bool(reading.objects))
    found = open_arrays(source, "masks", stack, batched, read)
    if (key := next(iter(found)) if len(found) == 1 else _evidence_key(found)) is None:
        raise InputError(f"{source}: of its arrays {', '.join(found)}, one must be named evidence.")
    if not found[key].count:
        raise InputError(f"{found[key].place}: has no examples.")
    return from_masks(found[key], reading.objects)


def _pictures(folder: str | Path | None) -> dict[str, Path]:
    if folder is None:
        return {}
    root = Path(folder).expanduser()
    files = [x for x in walk(root, strict=True) if x.suffix.lower() in SUFFIXES]
    if not (root.is_dir() and files):
        raise InputError(f"{root}: should be a folder of pictures.")
    return {x.relative_to(root).as_posix(): x for x in files}


def _listed_names(names: str | Path | Sequence[str] | None) -> Arrays | None:
    if names is None:
        return None
    is_file = isinstance(names, str | os.PathLike)
    found = (
        read_names(Path(names).expanduser())
        if isinstance(names, str | os.PathLike)
        else [*map(str, names)]
    )
    place = str(names) if is_file else "names"
    if not found:
        raise InputError(f"{place}: lists no name.")
    return Arrays(place, len(found), np.array, found)


def _check_orientation(examples: Examples, place: str) -> None:
    sample = spread_over(len(examples.names), 9)
    sizes = [examples.evidence(example).size_hw for example in sample]
    for name, read in examples.maps.items():
        grids = [read(example).shape[-2:] for example in sample]
        pairs = [(grid, size) for grid, size in zip(grids, sizes, strict=True) if size]
        if pairs and all(is_crosswise(*pair) for pair in pairs):
            shapes = "{:g}×{:g} maps for {:g}×{:g} pictures".format(*pairs[0][0], *pairs[0][1])
            raise InputError(
                f'{name}: has {shapes} in {place}. If it is transposed, give --axes "n w h".'
            )
        for grid, size in pairs:
            if 1 in (grid[0], size[0]) and tuple(grid) != tuple(size):
                shapes = f"a map is {[*grid]}, and its evidence in {place} is {[*size]}"
                raise InputError(f"{name}: {shapes}. Give both a height and a width, or both flat.")
