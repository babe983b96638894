"""A user's images, in a folder for each class, with or without folders for the splits."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from importlib.resources.abc import Traversable
from pathlib import Path

import numpy as np

from ..core.counts import counted
from ..core.errors import InputError
from ..core.names import as_text
from .images import Images, Labelled
from .picture import SUFFIXES, read_picture
from .walk import walk

DEFAULT_SIZE = 32
MAX_BYTES = 2**32  # of all the images, once resized
SPLITS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "validation"),
    **dict.fromkeys(("test", "testing"), "test"),
}

_SPLIT = re.compile(rf"(?<![a-z])(?:{'|'.join(SPLITS)})(?![a-z])")
_DETECTION = "a set for detection or segmentation"
NO_CLASSES = {  # folders that show what a set really is
    **dict.fromkeys(
        ("jpegimages", "segmentationclass", "segmentationobject"), "Pascal VOC's layout"
    ),
    **dict.fromkeys(("leftimg8bit", "gtfine"), "Cityscapes' layout"),
    **dict.fromkeys(("annotations", "labels", "segmentations", "trimaps"), _DETECTION),
    **dict.fromkeys(("images", "imgs", "ground_truth"), f"{_DETECTION}, or one labelled by a list"),
}

Classes = dict[str, list[Path]]


@dataclass(frozen=True, kw_only=True)
class Listing(Labelled):
    files: Sequence[Traversable]

    def content(self, index: int) -> bytes:
        return self.files[index].read_bytes()


def read_folder(root: Path, size: int = DEFAULT_SIZE) -> Images:
    listing = vars(list_folder(root))
    files = listing.pop("files")
    if len(files) * size * size * 3 > MAX_BYTES:
        raise InputError(
            f"{root}: {len(files):,} images of {size}×{size} pixels are over the limit of "
            f"{MAX_BYTES:,} bytes. Lower data.image_size."
        )
    pixels = np.empty((len(files), size, size, 3), np.uint8)
    for index, file in enumerate(files):
        pixels[index] = read_picture(file, size)
    return Images(pixels=pixels, **listing)


def list_folder(root: Path, also_read: Collection[Path] = ()) -> Listing:
    if not root.is_dir():
        raise InputError(f"{root}: should be a folder. Unpack an archive of images first.")
    files = list(walk(root, strict=True))
    others = {*also_read}
    pictures = [x for x in files if x.suffix.lower() in SUFFIXES and x not in others]
    splits = _find_splits(root, pictures)
    notes = []
    if "validation" in splits and "test" not in splits:
        splits["test"] = splits.pop("validation")
        notes.append("There is no test folder, so the validation folder serves as one.")
    trained = list(splits["train"])
    rows = [
        (file, _as_in_training(name, trained, classes), split)
        for split, classes in splits.items()
        for name, members in classes.items()
        for file in members
    ]
    if left_out := sorted(set(files) - others - {file for file, _, _ in rows}):
        example = as_text(str(left_out[0].relative_to(root)))
        notes.append(
            f"Left out {counted(len(left_out), 'file[s] that [is|are]')} no class's images: "
            f"{example}."
        )
    # Classes that training lacks come last, so that they are not the default foreground.
    labels = {x: n for n, x in enumerate(dict.fromkeys([*trained, *(row[1] for row in rows)]))}
    return Listing(
        name=f"the folder {as_text(root.resolve().name)}",
        classes=tuple(labels),
        files=[file for file, _, _ in rows],
        labels=np.array([labels[name] for _, name, _ in rows]),
        is_test=np.array([split == "test" for _, _, split in rows]),
        is_validation=np.array([split == "validation" for _, _, split in rows]),
        notes=tuple(notes),
    )


def _by_subfolder(folder: Path, pictures: list[Path]) -> Classes:
    groups: Classes = {}
    for file in pictures:
        if len(file.parts) > len(folder.parts) + 1:
            groups.setdefault(file.parts[len(folder.parts)], []).append(file)
    return groups


def _find_splits(root: Path, pictures: list[Path]) -> dict[str, Classes]:
    groups = _by_subfolder(root, pictures)
    if len(groups) == 1:  # as an archive unpacks
        [(name, members)] = groups.items()
        return _find_splits(root / name, members)
    if not groups:
        raise InputError(f"{root}: expected a folder of images for each class, and found none.")
    nested = {name: _by_subfolder(root / name, members) for name, members in groups.items()}
    if (name := next((x for x in groups if x.lower() in NO_CLASSES), None)) is not None:
        raise _not_a_class(root / name)
    named = _split_names(groups)
    # A class may be called train, too. A split has classes inside.
    if not any(nested[name] for name in named):
        if len({*named.values()}) > 1:
            raise InputError(
                f"{root}: {' and '.join(named)} are splits, and there are no class folders. Put a "
                "folder for each class in each."
            )
        return {"train": _named(groups)}
    splits = {}
    for name, classes in nested.items():
        split = named.get(name)
        if [*classes] == [name]:  # as an archive unpacks
            classes = _by_subfolder(root / name / name, groups[name])
        if (inner := next((x for x in classes if x.lower() in NO_CLASSES), None)) is not None:
            raise _not_a_class(root / name / inner)
        if not split or split in splits or not classes:
            raise InputError(
                f"{root / name}: beside the folders of splits there can be only one each of train, "
                "validation and test, with a folder for each class inside."
            )
        splits[split] = _named(classes)
    if "train" not in splits:
        raise InputError(f"{root}: has {' and '.join(nested)}, but no train folder.")
    return splits


def _split_names(names: Collection[str]) -> dict[str, str]:
    """Such as `train`, or `train2017` if another differs from it by that word alone."""
    found = {name: match[0] for name in names if (match := _SPLIT.search(name.lower()))}
    rests = [name.lower().replace(word, "") for name, word in found.items()]
    return {
        name: SPLITS[word]
        for (name, word), rest in zip(found.items(), rests, strict=True)
        if not rest or rests.count(rest) > 1
    }


def _not_a_class(folder: Path) -> InputError:
    return InputError(
        f"{folder}: is no class, but part of {NO_CLASSES[folder.name.lower()]}. Give a folder that "
        "has a folder of pictures for each class, or set data.format."
    )


def _named(groups: Classes) -> Classes:
    classes: Classes = {}
    for name, members in groups.items():
        classes.setdefault(as_text(name), []).extend(members)
    return dict(sorted(classes.items()))


def _as_in_training(name: str, trained: list[str], siblings: Classes) -> str:
    """test/Cat is train/cat, unless the letter case tells two classes apart."""
    if name in trained:
        return name
    alike = [x for x in trained if x.casefold() == name.casefold() and x not in siblings]
    return alike[0] if len(alike) == 1 else name
