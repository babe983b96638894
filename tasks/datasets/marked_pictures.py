"""Pictures with their evidence and labels: a known set's folder, the user's own, or arrays."""

import hashlib
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from ..core.counts import counted
from ..core.errors import InputError
from ..core.names import as_text
from ..core.settings import LEAST_EXAMPLES
from .boxes import FEW, as_shares, check_convention
from .entries import Files
from .evidence import evidence_from_boxes
from .folder import NO_CLASSES, SPLITS
from .layouts import read_cub
from .lists import read_lines
from .maps.examples import FileOptions, open_evidence
from .maps.fitting import Fitting
from .maps.groups import Copies, digest_of, join_groups, numbered
from .maps.masks import Evidence, EvidenceMask, MarkedObject
from .maps.matching import by_name
from .picture import SUFFIXES, read_shape
from .scenes import draw_scene, random_scene
from .walk import walk

Pair = tuple[np.ndarray, np.ndarray]  # [height, width, channels], and shares [height, width]

DRAWN, DRAWN_SIDE = 128, 224
# Where evidence lies, as a file or a folder. The first that is there is taken.
EVIDENCE = (
    *("trimaps", "masks", "segmentations", "instances_val*.json", "instances*.json", "boxes.json"),
    *("*annotations*.json", "annotations", "labels"),
)
TEST_LISTS = ("annotations/test.txt", "ImageSets/Main/val.txt")  # of pets, and of VOC
NOT_PICTURES = (*EVIDENCE, "segmentationclass", "segmentationobject")
CATS = (
    *("Abyssinian", "Bengal", "Birman", "Bombay", "British_Shorthair", "Egyptian_Mau"),
    *("Maine_Coon", "Persian", "Ragdoll", "Russian_Blue", "Siamese", "Sphynx"),
)
DOGS = (
    *("american_bulldog", "american_pit_bull_terrier", "basset_hound", "beagle", "boxer"),
    *("chihuahua", "english_cocker_spaniel", "english_setter", "german_shorthaired"),
    *("great_pyrenees", "havanese", "japanese_chin", "keeshond", "leonberger"),
    *("miniature_pinscher", "newfoundland", "pomeranian", "pug", "saint_bernard", "samoyed"),
    *("scottish_terrier", "shiba_inu", "staffordshire_bull_terrier", "wheaten_terrier"),
    "yorkshire_terrier",
)


@dataclass(frozen=True, kw_only=True)
class MarkedPictures:
    place: str
    names: Sequence[str]
    read: Callable[[int], Pair]  # a picture is in uint8, unless it is a model's input already
    labels: Sequence[str | int] | None = None
    nouns: Sequence[str] | None = None  # what a question calls each object, if not by its label
    notes: Sequence[str] = ()
    grouping: np.ndarray | None = None  # a number for each example's group, if any is known
    classes: Sequence[str] = ()  # the data set's own names for its labels' numbers
    doubts: Callable[[], list[str]] = list  # notes on those that have been read
    digests: Mapping[str, str] = field(default_factory=dict)  # of what `readable` read
    objects: Callable[[int], list[MarkedObject]] | None = None  # for a detector

    @property
    def groups(self) -> np.ndarray:
        """Number each example's group from 0. Those that share one were not sampled apart."""
        return numbered(range(len(self.names)) if self.grouping is None else self.grouping.tolist())

    def part(self, kept: Sequence[int], note: str) -> Self:
        return replace(
            self,
            names=[self.names[x] for x in kept],
            read=lambda example: self.read(kept[example]),
            labels=self.labels and [self.labels[x] for x in kept],
            nouns=self.nouns and [self.nouns[x] for x in kept],
            notes=[*self.notes, note],
            objects=(own := self.objects) and (lambda example: own(kept[example])),
            grouping=None if self.grouping is None else self.grouping[[*kept]],
        )


def cut(pictures: MarkedPictures, most: int | None) -> MarkedPictures:
    """A random part, in which each class keeps its share."""
    count = len(pictures.names)
    if most is None or most >= count:
        return pictures
    order = np.random.default_rng(0).permutation(count)
    classes = pd.factorize(np.array(pictures.labels or [0] * count, object))[0]
    by_class = order[np.argsort(classes[order], kind="stable")]
    kept = np.sort(by_class[((np.arange(most) + 0.5) * count / most).astype(int)]).tolist()
    return pictures.part(kept, f"These are {most:,} of {count:,} examples, drawn at random.")


def readable(
    pictures: MarkedPictures, progress: Callable[[str, float, float], None]
) -> MarkedPictures:
    """Read each once, to find damaged files before the long work, and to group any copies."""
    count, kept, faults, copies = len(pictures.names), [], [], Copies()
    digests = {"examples": hashlib.sha256(), "evidence": hashlib.sha256()}
    if count < LEAST_EXAMPLES:
        cause = f"has {counted(count, 'example[s]')}, and {LEAST_EXAMPLES} are the least"
        raise InputError(f"{pictures.place}: {cause}.")
    for example in range(count):
        try:
            picture, evidence = pictures.read(example)
            label = pictures.labels and pictures.labels[example]
            digests["examples"].update(copies.add(picture, evidence) + repr(label).encode())
            digests["evidence"].update(digest_of(evidence.astype(np.float16)))
            kept.append(example)
        except InputError as error:
            faults.append(str(error))
            if len(faults) > min(max(1, FEW * count), count - LEAST_EXAMPLES):
                raise
        progress("reading", example + 1, count)
    if faults:
        note = f"Left out {counted(len(faults), 'example[s]')}. The first: {faults[0]}"
        pictures = pictures.part(kept, note)
    groups, notes = join_groups(pictures.grouping, copies.groups(), pictures.names)
    return replace(
        pictures,
        grouping=groups,
        notes=[*pictures.notes, *pictures.doubts(), *notes],
        digests={what: x.hexdigest()[:16] for what, x in digests.items()},
    )


def open_folders(
    roots: Sequence[Path],
    masks: Path | None,
    objects: Sequence[int],
    by_tile: bool,
    only: Collection[Path] | None = None,
    each_object: bool = False,
) -> MarkedPictures:
    """Several roots are one set's archives. If the evidence is `by_tile`, no mask is needed."""
    place = roots[0]
    for root in (x for x in roots if not x.is_dir()):
        cause = "should be a folder. Unpack an archive first" if root.exists() else "no such folder"
        raise InputError(f"{root}: {cause}.")
    files = {x: x.relative_to(root) for root in roots for x in walk(root, strict=True)}
    if masks is None and {"images.txt", "bounding_boxes.txt"} <= {x.name for x in files}:
        return _open_cub(place)
    masks = masks or find_evidence(files)
    pictures = {
        name.as_posix(): file
        for file, name in files.items()
        if file.suffix.lower() in SUFFIXES
        and (only is None or file in only)
        and not any(x.lower() in NOT_PICTURES for x in name.parent.parts)
        and not (masks and file.resolve().is_relative_to(masks.resolve()))
    }
    if not pictures:
        raise InputError(f"{place}: holds no pictures.")
    if masks is None and not by_tile:
        raise InputError(
            f"{place}: has no evidence. Put masks in a folder masks/, or boxes in boxes.json, or "
            "name either with --masks. --view mosaic needs none."
        )
    if masks and not (masks.is_dir() or masks.suffix.lower() == ".json"):
        raise InputError(f"{masks}: should be a folder of masks or boxes, or a JSON file of boxes.")
    reading = FileOptions(objects=objects, main_kind=not each_object)
    evidence = open_evidence(masks, pictures, reading, ExitStack(), True) if masks else None
    found = _match(place, pictures, evidence or no_evidence([*pictures]))
    breeds = [Path(x).stem.rpartition("_")[0] for x in found.names]
    if found.labels is None and {*breeds} <= {*CATS, *DOGS}:  # as in great_pyrenees_12.jpg
        found = replace(
            found,
            labels=breeds,
            nouns=["cat" if x in CATS else "dog" for x in breeds],
            notes=[
                *found.notes,
                "Each label is the breed in its file's name, as in Oxford's pets.",
            ],
        )
    for listed in (x for x in files if x.as_posix().endswith(TEST_LISTS)):
        names = {line.split()[0] for [line] in read_lines(listed, str)}
        if kept := [n for n, name in enumerate(found.names) if Path(name).stem in names]:
            return found.part(kept, f"The examples are those of {listed.name}.")
    return found


def find_evidence(
    files: Mapping[Path, Path], remedy: str = "say with --masks which is the evidence"
) -> Path | None:
    held = {
        *files,
        *(file.parents[n] for file, x in files.items() for n in range(len(x.parts) - 1)),
    }
    for pattern in EVIDENCE:
        found = sorted(x for x in held if fnmatchcase(x.name.lower(), pattern))
        if len(found) > 1:
            raise InputError(f"{found[0]} or {found[1]}: {remedy}.")
        if found:
            return found[0]
    return None


def no_evidence(names: Sequence[str]) -> Evidence:
    blank = EvidenceMask(None, lambda grid: np.zeros(grid).ravel())
    return Evidence("", len(names), lambda _: blank, names, [])


def _match(place: Path, pictures: Mapping[str, Path], evidence: Evidence) -> MarkedPictures:
    listed = [*(evidence.names or ())]
    files, names = by_name(listed, pictures), {file: as_text(x) for x, file in pictures.items()}
    kept = [n for n, name in enumerate(listed) if name in files]
    if not kept:
        both = f"such as {listed[0]}, name none of the pictures, such as {next(iter(pictures))}"
        raise InputError(f"{evidence.place}: its examples, {both}.")
    own, notes = [files[listed[n]] for n in kept], [*evidence.notes]
    if len({*own}) < len(own):
        raise InputError(f"{evidence.place}: has evidence twice for {max(own, key=own.count)}.")
    if lacking := len(pictures) - len(own):
        notes.append(
            f"Left out {counted(lacking, 'picture[s]')} that {evidence.place} does not name."
        )
    labels = [as_text(file.parent.name) for file in own]
    if evidence.labels:
        labels = [evidence.labels[n] or "" for n in kept]
    elif len({*labels}) < 2 or {x.lower() for x in labels} <= {*SPLITS, *NO_CLASSES}:
        labels = None
    fitting = Fitting(evidence)
    return MarkedPictures(
        place=str(place),
        names=[names[file] for file in own],
        read=lambda n: _read_pair(fitting, own[n], names[own[n]], evidence.read(kept[n])),
        labels=labels,
        doubts=fitting.notes,
        notes=notes,
        objects=(objects := evidence.objects) and (lambda n: objects(kept[n])),
    )


def _read_pair(fitting: Fitting, file: Path, name: str, marked: EvidenceMask) -> Pair:
    picture = fitting.read(file, name, marked, None)
    size = picture.shape[0], picture.shape[1]
    return picture, marked.on(size).reshape(size)


def _open_cub(root: Path) -> MarkedPictures:
    birds = read_cub(Files(root))
    kept = np.flatnonzero(birds.is_test if birds.is_test.any() else ~birds.is_test).tolist()
    files, boxes = [Path(str(birds.files[x])) for x in kept], [birds.boxes[x] for x in kept]
    sizes = [shape.size_wh if (shape := read_shape(x)) else (1, 1) for x in files]
    boxed = [(box, size) for box, size in zip(boxes, sizes, strict=True) if box and size != (1, 1)]
    check_convention([box for box, _ in boxed], [size for _, size in boxed], root)

    names = [as_text(f"{x.parent.name}/{x.name}") for x in files]
    fitting = Fitting(no_evidence(names))

    def read(example: int) -> Pair:
        shares = (box := boxes[example]) and as_shares(box, sizes[example])
        on = partial(evidence_from_boxes, [shares] if shares else [], (1, 1))
        return _read_pair(fitting, files[example], names[example], EvidenceMask(None, on))

    return MarkedPictures(
        place=str(root),
        names=names,
        doubts=fitting.notes,
        read=read,
        labels=[birds.classes[x] for x in birds.labels[kept]],
        notes=["The evidence is each bird's box, in the test set of CUB's layout."],
    )


def drawn_shapes() -> MarkedPictures:
    scenes = [random_scene(1, np.random.default_rng(seed)) for seed in range(DRAWN)]

    def read(example: int) -> Pair:
        [shape] = scenes[example]
        blank, lit = (
            np.asarray(draw_scene(x, DRAWN_SIDE))[..., 0].astype(float)
            for x in ([], [replace(shape, colour="white", material="solid")])
        )
        return np.asarray(draw_scene([shape], DRAWN_SIDE)), (lit - blank) / (lit - blank).max()

    return MarkedPictures(
        place="shapes",
        names=[f"{scene[0].shape}-{n}" for n, scene in enumerate(scenes)],
        read=read,
        labels=[scene[0].shape for scene in scenes],
        notes=["Each drawn picture has one shape at a random place, which is the evidence."],
    )
