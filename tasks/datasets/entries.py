"""Find annotation files and pictures, in a folder or in its archives.

Zip archives are read in place. Tar archives allow no quick random access, so they are unpacked
once, into the run store.
"""

import filecmp
import os
import re
import shutil
import tarfile
import zipfile
from collections import defaultdict
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, suppress
from fnmatch import fnmatch
from importlib.resources.abc import Traversable
from pathlib import Path
from typing import IO, NamedTuple

from ..core.errors import InputError
from ..core.files import dump_json, hash_file, read_json, whole_folder
from .collect import MAX_DEPTH, blame
from .walk import is_visible, walk

UNSPLIT = "all"
_SPLITS = {"train": "train", "training": "train", "test": "test", "testing": "test"}
_SPLITS |= dict.fromkeys(("val", "valid", "validation"), "validation")
_OTHER_TASKS = ("person_keypoints", "stuff_", "panoptic_", "image_info")  # in the official archives
ENDINGS = (".tar.gz", ".tgz", ".tar")
UNPACKED = ".sdc-unpacked.json"  # it lists the files of an archive's folder
MAX_MEMBERS = 2_000_000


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
        for entry in (entry for root in roots for entry in _entries(root)):
            if all(map(is_visible, entry.name.split("/"))):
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


def _entries(path: Path) -> Iterator[Entry]:
    if path.is_dir():
        for file in walk(path):
            if file.suffix.lower() == ".zip" and file.is_file():
                yield from _entries(file)
            else:
                yield Entry(path, file.relative_to(path).as_posix())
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


def open_files(path: Path, store: Path) -> Files:
    archives = [x for x in walk(path, MAX_DEPTH) if x.name.lower().endswith(ENDINGS)]
    packed = [x for x in archives if x == path or not _lies_unpacked(x)]
    return Files(path, [unpack(archive, store / "unpacked") for archive in packed])


def _lies_unpacked(archive: Path) -> bool:
    with blame(archive), tarfile.open(archive, "r|*") as tar:
        first = next((x for x in tar if x.isfile() and "/." not in f"/{Path(x.name)}"), None)
    return first is None or (archive.parent / first.name).is_file()


def unpack(archive: Path, cache: Path) -> Path:
    """A folder that has no list of its files is 0.2.0's, or holds what `sdc clean` spared."""
    folder = cache / hash_file(archive).hex()[:24]
    if (folder / UNPACKED).exists():
        return folder
    with whole_folder(folder) as partial:
        written = _extract(archive, partial)
        for own in (
            Path(root, x) for root, _, names in os.walk(folder) for x in names if x != ".DS_Store"
        ):
            new = partial / own.relative_to(folder)
            if not (new.is_file() and filecmp.cmp(own, new, shallow=False)):
                raise InputError(f"{own}: is not as {archive.name} has it, so it stays. Move it.")
        (partial / UNPACKED).write_bytes(dump_json({"files": written}))
    return folder


def _extract(archive: Path, folder: Path) -> dict[str, list[int]]:
    room, written = shutil.disk_usage(folder).free // 2, {}
    with blame(archive), closing(_members(archive)) as members:
        for count, (name, size, content) in enumerate(members):
            room -= size
            if room < 0 or count >= MAX_MEMBERS:
                limit = f"{MAX_MEMBERS:,} files, or half the free space in {folder.parent}"
                raise InputError(f"{archive}: unpacks to more than the limit of {limit}.")
            if content:
                # `filter="data"` would check this, but Python 3.11.2 lacks it.
                if ".." in Path(name := name.lstrip("/")).parts:
                    raise InputError(f"{archive}: {name} lies outside it.")
                (file := folder / name).parent.mkdir(parents=True, exist_ok=True)
                with content, file.open("wb") as copy:
                    shutil.copyfileobj(content, copy)
                written[name] = _size_and_time(file)
    return written


def _members(archive: Path) -> Generator[tuple[str, int, IO[bytes] | None]]:
    """Give each one's name and size. A folder, a link or a device has no content."""
    if archive.suffix == ".zip":
        with zipfile.ZipFile(archive) as own:
            yield from (
                (x.filename, x.file_size, None if x.is_dir() else own.open(x))
                for x in own.infolist()
            )
        return
    with tarfile.open(archive, "r|*") as tar:
        yield from ((x.name, x.size, tar.extractfile(x) if x.isfile() else None) for x in tar)


def unpacked_files(folder: Path) -> list[Path]:
    """List the files that `unpack` wrote into the folder, and that nobody has changed."""
    with suppress(InputError, KeyError):
        written = {folder / k: x for k, x in read_json(folder / UNPACKED)["files"].items()}
        kept = (k for k, x in written.items() if k.is_file() and _size_and_time(k) == x)
        return [folder / UNPACKED, *(x for x in kept if ".." not in x.relative_to(folder).parts)]
    return []


def _size_and_time(file: Path) -> list[int]:
    return [file.lstat().st_size, file.lstat().st_mtime_ns]
