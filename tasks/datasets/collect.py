"""Find files by name in a user's folder, loose or inside archives. Nothing is written to disk."""

import gzip
import tarfile
import zipfile
import zlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import IO, NamedTuple

from ..core.errors import InputError
from .walk import walk

MAX_DEPTH = 3  # folders below the one given
MAX_FILE_BYTES = 2**30  # once unpacked
ARCHIVE_ENDINGS = (".tar.gz", ".tgz", ".tar", ".zip")


class File(NamedTuple):
    place: str  # for messages
    content: bytes


def loose_files(path: Path, names: Collection[str]) -> Iterator[tuple[str, File]]:
    for file in walk(path, MAX_DEPTH):
        if (name := _plain_name(file.name)) in names:
            with blame(file), file.open("rb") as stream:
                yield name, _read(stream, str(file))


def packed_files(path: Path, names: Collection[str]) -> Iterator[tuple[str, File]]:
    for archive in walk(path, MAX_DEPTH):
        if archive.name.lower().endswith(ARCHIVE_ENDINGS):
            with blame(archive):
                for member, stream in _members(archive):
                    if (name := _plain_name(PurePosixPath(member).name)) in names:
                        yield name, _read(stream, f"{archive}: {member}")


def _plain_name(name: str) -> str:
    """Undo letter case, gzip, and the dot that some unpackers put in MNIST's names."""
    return name.lower().removesuffix(".gz").replace(".idx", "-idx")


def _members(archive: Path) -> Iterator[tuple[str, IO[bytes]]]:
    if archive.suffix.lower() == ".zip":
        with zipfile.ZipFile(archive) as zipped:
            for entry in zipped.infolist():
                if not entry.is_dir():
                    with zipped.open(entry) as stream:
                        yield entry.filename, stream
        return
    opener = open if archive.suffix.lower() == ".tar" else gzip.open
    with opener(archive, "rb") as packed, tarfile.open(fileobj=packed, mode="r|") as tar:
        for member in tar:
            if member.isfile() and (stream := tar.extractfile(member)):
                yield member.name, stream
        while packed.read(2**20):  # tarfile stops short of the checksum at gzip's end
            pass


def _read(stream: IO[bytes], place: str) -> File:
    unpacked = gzip.GzipFile(fileobj=stream) if place.lower().endswith(".gz") else stream
    content = bytearray()
    while piece := unpacked.read(2**24):
        content += piece
        if len(content) > MAX_FILE_BYTES:
            raise InputError(f"{place}: larger than the limit of {MAX_FILE_BYTES:,} bytes.")
    return File(place, bytes(content))


@contextmanager
def blame(file: Path) -> Iterator[None]:
    try:
        yield
    except (EOFError, zlib.error, gzip.BadGzipFile, tarfile.TarError, zipfile.BadZipFile) as error:
        raise InputError(f"{file}: corrupt or truncated ({error}). Fetch it again.") from error
    except (OSError, RuntimeError) as error:  # zipfile raises the second for a password
        raise InputError(f"{file}: cannot be read ({error}).") from error
