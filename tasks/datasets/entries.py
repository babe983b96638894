"""Find annotation files and pictures, in a folder or straight in its zip archives."""

import re
import zipfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from fnmatch import fnmatch
from importlib.resources.abc import Traversable
from pathlib import Path
from typing import NamedTuple

from ..errors import InputError

UNSPLIT = "all"
_SPLITS = {"train": "train", "training": "train", "test": "test", "testing": "test"}
_SPLITS |= dict.fromkeys(("val", "valid", "validation"), "validation")
_OTHER_TASKS = ("person_keypoints", "stuff_", "panoptic_", "image_info")  # in the official archives


class Entry(NamedTuple):
    root: Path | zipfile.Path
    name: str  # from the root, with slashes

    @property
    def file(self) -> Traversable:
        return self.root / self.name

    @property
    def parts(self) -> list[str]:
        archive = [Path(self.root.filename).stem] if isinstance(self.root, zipfile.Path) else []
        return [*archive, *self.name.split("/")]

    @property
    def split(self) -> str:
        """By the last of its names that has a word such as "train" or "val"."""
        words = re.findall("[a-z]+", "/".join(self.parts).lower())
        return next((_SPLITS[word] for word in reversed(words) if word in _SPLITS), UNSPLIT)


class Files:
    def __init__(self, path: Path, unpacked: Sequence[Path] | None = None) -> None:
        """`unpacked` are the folders that hold the contents of its tar archives."""
        self.path = path
        self.by_name: dict[str, list[Entry]] = defaultdict(list)
        roots = unpacked if unpacked and path.is_file() else [path, *(unpacked or ())]
        for entry in (entry for root in roots for entry in _walk(root)):
            if not any(part.startswith((".", "__MACOSX")) for part in entry.name.split("/")):
                self.by_name[entry.name.rpartition("/")[2]].append(entry)

    def __contains__(self, name: str) -> bool:
        return name in self.by_name

    def annotations(self, patterns: Sequence[str]) -> list[Entry]:
        return [
            entry
            for name, entries in sorted(self.by_name.items())
            if any(fnmatch(name.lower(), x.lower()) for x in patterns)
            and not name.startswith(_OTHER_TASKS)
            for entry in _unpacked_first(entries)
        ]

    def only(self, name: str) -> Entry:
        entries = _unpacked_first(self.by_name.get(name, []))
        if len(entries) != 1:
            found = f"both {entries[0].name} and {entries[1].name}" if entries else f"no {name}"
            raise InputError(f"{self.path}: has {found}.")
        return entries[0]

    def picture(self, file_name: str, split: str, place: str) -> Entry:
        """The file whose path ends most like `file_name`, preferring the split's own folder."""
        wanted = file_name.replace("\\", "/").split("/")
        entries = self.by_name.get(wanted[-1])
        if not entries:
            raise InputError(f"{place}: the image {file_name} is nowhere in {self.path}.")
        if len(entries) == 1:
            return entries[0]

        def fit(entry: Entry) -> tuple[int, bool]:
            alike = sum(entry.parts[-n:] == wanted[-n:] for n in range(1, len(wanted) + 1))
            return alike, entry.split == split

        best, *others = _unpacked_first([x for x in entries if fit(x) == max(map(fit, entries))])
        if others:
            both = f"{best.file} or {others[0].file}"
            raise InputError(f"{place}: the image {file_name} could be {both}. Name its folder.")
        return best


def _walk(path: Path) -> Iterator[Entry]:
    if path.is_dir():
        folders = [(path, {path.resolve()})]
        for folder, above in folders:
            for child in sorted(folder.iterdir()):
                if child.name.startswith("."):
                    continue
                if child.suffix.lower() == ".zip" and child.is_file():
                    yield from _walk(child)
                elif not child.is_dir():
                    yield Entry(path, child.relative_to(path).as_posix())
                elif child.resolve() not in above:  # a link may lead back
                    folders.append((child, {*above, child.resolve()}))
        return
    try:
        root = zipfile.Path(archive := zipfile.ZipFile(path))
    except zipfile.BadZipFile as error:
        advice = "Give the folder with the annotations and the images, zipped or not."
        raise InputError(f"{path}: damaged, or no zip archive. {advice}") from error
    yield from (Entry(root, x.filename) for x in archive.infolist() if not x.is_dir())


def _unpacked_first(entries: list[Entry]) -> list[Entry]:
    """An archive often lies beside what was unpacked from it."""
    return [entry for entry in entries if isinstance(entry.root, Path)] or entries
