"""Tar archives allow no quick random access, so they are unpacked once, into the run store."""

import hashlib
import shutil
import tarfile
from pathlib import Path

from ..errors import InputError
from ..files import whole_folder
from .collect import blame, walk
from .entries import Files

ENDINGS = (".tar.gz", ".tgz", ".tar")
MAX_MEMBERS = 2_000_000


def open_files(path: Path, store: Path) -> Files:
    archives = [x for x in walk(path) if x.name.lower().endswith(ENDINGS)]
    packed = [x for x in archives if x == path or not _lies_unpacked(x)]
    return Files(path, [_unpack(archive, store / "unpacked") for archive in packed])


def _lies_unpacked(archive: Path) -> bool:
    with blame(archive), tarfile.open(archive, "r|*") as tar:
        first = next((x for x in tar if x.isfile() and "/." not in f"/{Path(x.name)}"), None)
    return first is None or (archive.parent / first.name).is_file()


def _unpack(archive: Path, cache: Path) -> Path:
    with archive.open("rb") as stream:
        folder = cache / hashlib.file_digest(stream, "sha256").hexdigest()[:24]
    if folder.exists():
        return folder
    with whole_folder(folder) as partial, blame(archive), tarfile.open(archive, "r|*") as tar:
        room = shutil.disk_usage(partial).free // 2
        for count, member in enumerate(tar):
            room -= member.size
            if room < 0 or count >= MAX_MEMBERS:
                limit = f"{MAX_MEMBERS:,} files, or half the free space in {cache}"
                raise InputError(f"{archive}: unpacks to more than the limit of {limit}.")
            if member.isfile():  # no links, and no devices
                try:
                    tar.extract(member, partial, set_attrs=False, filter="data")
                except tarfile.FilterError as error:
                    raise InputError(f"{archive}: {member.name} lies outside it.") from error
    return folder
