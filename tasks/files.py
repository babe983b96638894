"""Stored files are written whole or not at all, and carry the version of their format."""

import json
import os
import shutil
import uuid
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.resources.abc import Traversable
from pathlib import Path
from typing import Any

from .errors import InputError

FORMAT_VERSION = 1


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


@contextmanager
def whole_folder(path: Path) -> Iterator[Path]:
    """Yield an empty folder that takes the place of `path` if the block succeeds."""
    partial = path.with_name(f"{path.name}.partial")
    shutil.rmtree(partial, ignore_errors=True)
    partial.mkdir(parents=True)
    try:
        yield partial
        shutil.rmtree(path, ignore_errors=True)
        partial.replace(path)
    except OSError as error:
        error.filename = error.filename or str(path)
        raise
    finally:
        shutil.rmtree(partial, ignore_errors=True)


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
