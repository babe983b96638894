"""Labelled pictures of which only some have evidence: a user's folder, the pets or Waterbirds."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..core.counts import counted
from ..core.errors import InputError
from ..core.names import as_text
from .entries import ENDINGS, unpack
from .folder import Listing, list_folder
from .maps.columns import find_columns, plain
from .maps.examples import FileOptions, open_evidence
from .maps.fitting import Fitting
from .maps.groups import read_groups
from .maps.matching import by_name
from .marked_pictures import CATS, DOGS, find_evidence
from .picture import SUFFIXES, read_picture
from .tables import open_table, reading_text
from .walk import walk

SUBGROUPS, METADATA = "subgroups.csv", "metadata.csv"
_BIRDS, _PLACES = ("landbird", "waterbird"), ("on land", "on water")
_WATERBIRDS_VALUES = {"y": "01", "split": "012", "place": "01"}


@dataclass(frozen=True, kw_only=True)
class PartlyMasked(Listing):
    has_mask: Callable[[int], bool]  # of an image's number; an empty mask is none
    # An image's number and a size -> its pixels and its shares of evidence, both stretched square.
    read: Callable[[int, int], tuple[np.ndarray, np.ndarray]]
    doubts: Callable[[], list[str]]  # notes on those that have been read
    subgroups: Sequence[str | None]  # what else is known of each image, such as its background


class _Tree(NamedTuple):
    """The files of a data set, each with its path from its root."""

    files: Mapping[Path, Path]
    evidence: Path

    @property
    def of_evidence(self) -> set[Path]:
        return {x for x in self.files if x.is_relative_to(self.evidence)}


def read_class_folders(root: Path, objects: Sequence[int]) -> PartlyMasked:
    tree = _open_tree([root])
    tables = [x for x in tree.files if x.name.lower() == SUBGROUPS]
    if tables[1:]:
        raise InputError(f"{tables[0]} or {tables[1]}: only one can give the subgroups.")
    listing = list_folder(root, also_read={*tree.of_evidence, *tables})
    names = [tree.files[Path(str(x))].as_posix() for x in listing.files]
    known = by_name(names, read_groups(tables[0]), str(tables[0])) if tables else {}
    if tables and not any(known.values()):
        raise InputError(f"{tables[0]}: gives a group to none of the pictures, such as {names[0]}.")
    return _with_masks(listing, tree, objects, [known.get(x) or None for x in names])


def read_pets(root: Path, objects: Sequence[int], unpacked: Path) -> PartlyMasked:
    """Read Oxford-IIIT Pet as cats and dogs. Its archives are unpacked into `unpacked`."""
    archives = [x for x in walk(root, depth=0) if x.name.endswith(ENDINGS)]
    is_packed = archives and not (root / "images").is_dir()
    tree = _open_tree([unpack(x, unpacked) for x in archives] if is_packed else [root])
    kinds, masks = dict.fromkeys(CATS, 0) | dict.fromkeys(DOGS, 1), tree.of_evidence
    labels = {
        file: kinds[breed]
        for file in tree.files
        if file.suffix.lower() in SUFFIXES and file not in masks
        if (breed := file.stem.rpartition("_")[0]) in kinds
    }
    if not labels:
        advice = "For a folder for each class, set data.format to folder."
        raise InputError(f"{root}: has no picture named as a pet is, like Bengal_10.jpg. {advice}")
    listing = Listing(
        name="Oxford-IIIT Pet",
        classes=("cat", "dog"),
        files=[*labels],
        labels=np.array([*labels.values()]),
        is_test=np.zeros(len(labels), bool),
    )
    return _with_masks(listing, tree, objects, [None] * len(labels))


def read_waterbirds(root: Path, objects: Sequence[int]) -> PartlyMasked:
    """Read the layout of Sagawa et al. (2020), with CUB's segmentations anywhere inside it."""
    tree = _open_tree([root])
    if len(tables := [x for x in tree.files if x.name == METADATA]) != 1:
        raise InputError(f"{root}: should hold one {METADATA}, and has {len(tables)}.")
    rows = {k: x for k, x in _read_metadata(tables[0], tree).items() if x["split"] != 1}
    listing = Listing(
        name="Waterbirds",
        classes=_BIRDS,
        files=[*rows],
        labels=np.array([x["y"] for x in rows.values()], int),
        is_test=np.array([x["split"] == 2 for x in rows.values()], bool),
        notes=("The official validation set is left out, since it is less biased than training.",),
    )
    return _with_masks(listing, tree, objects, [_PLACES[x["place"]] for x in rows.values()])


def _read_metadata(path: Path, tree: _Tree) -> dict[Path, dict[str, int]]:
    wanted, rows = ("img_filename", *_WATERBIRDS_VALUES), {}
    with reading_text(path) as file:
        table = open_table(file, path, lambda x: wanted[0] in map(plain, x), wanted[0])
        columns = find_columns(table.header, wanted, (), path)
        for line, cells in table.rows:
            row = {name: cells[table.header.index(own)] for name, own in columns.items()}
            if (picture := path.parent / (listed := row.pop("img_filename"))) not in tree.files:
                raise InputError(f"{path}, line {line}: there is no picture {listed!r} beside it.")
            for name, allowed in _WATERBIRDS_VALUES.items():
                if row[name] not in [*allowed]:
                    cause = f"{name} must be one of {', '.join(allowed)}, not {row[name]!r}"
                    raise InputError(f"{path}, line {line}: {cause}.")
            values = {name: int(x) for name, x in row.items()}
            if rows.setdefault(picture, values) != values:
                raise InputError(f"{path}, line {line}: lists {picture.name} again, differently.")
    if not rows:
        raise InputError(f"{path}: lists no picture.")
    return rows


def _open_tree(roots: Sequence[Path]) -> _Tree:
    if not roots[0].is_dir():
        raise InputError(f"{roots[0]}: should be a folder. Unpack an archive first.")
    files = {x: x.relative_to(root) for root in roots for x in walk(root, strict=True)}
    if not (evidence := find_evidence(files, remedy="keep only the one that is the evidence")):
        raise InputError(
            f"{roots[0]}: has no evidence. Put masks for some of the pictures in a folder masks/ "
            "there, each named as its picture is, or put their boxes in boxes.json."
        )
    return _Tree(files, evidence)


def _with_masks(
    listing: Listing, tree: _Tree, objects: Sequence[int], subgroups: Sequence[str | None]
) -> PartlyMasked:
    files = [Path(str(x)) for x in listing.files]
    pictures = {tree.files[x].as_posix(): x for x in files}
    reading = FileOptions(objects=objects, main_kind=True)
    evidence = open_evidence(tree.evidence, pictures, reading, ExitStack(), True)
    names, masks = [*(evidence.names or ())], dict[Path, int]()
    matched = by_name(names, pictures)
    for number, name in enumerate(names):
        if name in matched and masks.setdefault(matched[name], number) != number:
            raise InputError(f"{evidence.place}: has evidence twice for {matched[name]}.")
    if not masks:
        both = f"such as {names[0]}, name none of the pictures, such as {next(iter(pictures))}"
        raise InputError(f"{evidence.place}: its examples, {both}.")
    fitting, notes = Fitting(evidence), [*listing.notes, *evidence.notes]
    if strays := [x for x in names if x not in matched]:
        notes.append(
            f"Left out {counted(len(strays), 'mask[s]')} of no picture in use: {strays[0]}."
        )

    @cache
    def has_mask(index: int) -> bool:
        return files[index] in masks and bool(evidence.read(masks[files[index]]).on((1, 1)).any())

    def read(index: int, size: int) -> tuple[np.ndarray, np.ndarray]:
        if (file := files[index]) not in masks:
            return read_picture(file, size), np.zeros((size, size))
        marked = evidence.read(masks[file])
        picture = fitting.read(file, as_text(tree.files[file].as_posix()), marked, size)
        return picture, marked.on((size, size)).reshape(size, size)

    return PartlyMasked(
        **vars(replace(listing, notes=(*notes,))),
        has_mask=has_mask,
        read=read,
        doubts=fitting.notes,
        subgroups=subgroups,
    )
