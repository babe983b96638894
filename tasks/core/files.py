"""Stored files are written whole or not at all, and carry the version of their format."""

import hashlib
import json
import os
import shutil
import uuid
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from importlib.resources.abc import Traversable
from pathlib import Path
from typing import Any, cast

from .errors import InputError, SdcError

FORMAT_VERSION = 2


def write_whole(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f"{path.name}.{uuid.uuid4().hex[:8]}.partial")
    try:
        with partial.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        error.filename = str(path)  # a full disk names no file
        raise
    finally:
        partial.unlink(missing_ok=True)


def add_lines(path: Path, wanted: Iterable[str]) -> None:
    """Append those that the file lacks."""
    lines = path.read_bytes().splitlines() if path.exists() else []
    if lacking := [line for line in map(str.encode, wanted) if line not in lines]:
        write_whole(path, b"\n".join(lines + lacking) + b"\n")


@contextmanager
def whole_folder(path: Path) -> Iterator[Path]:
    """Yield an empty folder that takes the place of `path` if the block succeeds."""
    partial, previous = (path.with_name(f".{path.name}.{x}.partial") for x in ("new", "old"))
    shutil.rmtree(partial, ignore_errors=True)
    partial.mkdir(parents=True)
    try:
        yield partial
        shutil.rmtree(previous, ignore_errors=True)
        with suppress(FileNotFoundError):  # aside, since deleting takes long enough to be cut short
            path.replace(previous)
        partial.replace(path)
    except OSError as error:
        error.filename = error.filename or str(path)
        raise
    finally:
        if previous.exists() and not path.exists():
            previous.replace(path)
        for folder in (partial, previous):
            shutil.rmtree(folder, ignore_errors=True)


def check_room(folder: Path, needed: int, what: str, remedy: str) -> None:
    free = shutil.disk_usage(next(x for x in (folder, *folder.parents) if x.exists())).free
    if needed > free:
        sizes = f"{needed / 1e9:,.2f} GB in {folder}, which has {free / 1e9:,.2f} GB free"
        raise SdcError(f"{what} would take {sizes}. {remedy}")


def stamp(file: Path) -> str:
    """It changes whenever the file does."""
    status = file.stat()
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def dump_json(document: dict[str, Any]) -> bytes:
    versioned = {"version": FORMAT_VERSION, **document}
    return (json.dumps(versioned, indent=1, allow_nan=False) + "\n").encode()


def load_json(content: bytes | str, place: object) -> dict[str, Any]:
    try:
        document = json.loads(content)
    except ValueError as error:
        raise InputError(f"{place}: damaged JSON ({error}).") from error
    check_version(document.pop("version", None) if isinstance(document, dict) else None, place)
    return document


def hash_file(path: Traversable, algorithm: str = "sha256") -> bytes:
    with path.open("rb") as stream:
        return hashlib.file_digest(cast(Any, stream), algorithm).digest()


def read_json(path: Path) -> dict[str, Any]:
    return load_json(read_bytes(path), path)


def read_bytes(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}.") from error


def read_limited(file: Traversable, most_bytes: int) -> bytes:
    """A user's file, loose or in a zip archive. One that is too large is refused unread."""
    if isinstance(file, zipfile.Path):
        size = file.root.getinfo(file.at).file_size
    else:
        size = Path(str(file)).stat().st_size
    if size > most_bytes:
        raise InputError(f"{file}: larger than the limit of {most_bytes:,} bytes.")
    return file.read_bytes()


def check_version(version: object, place: object) -> None:
    if not isinstance(version, int):
        raise InputError(f"{place}: no format version: expected a whole number, such as 1.")
    if version > FORMAT_VERSION:
        raise InputError(
            f"{place}: its format is version {version}, and this release reads up to "
            f"{FORMAT_VERSION}. Upgrade sdc-bench."
        )
