"""The files in a user's folder."""

import os
from collections.abc import Iterator
from pathlib import Path

from ..core.errors import InputError, describe

_LITTER = ("__MACOSX", "@eaDir", "Thumbs.db")  # of archivers and file servers
WRITTEN = ".sdc-written.json"  # it marks the folder of a report, and has the hashes of our files
SOURCES = ".sdc-private.json"  # there too: the full paths of an audit's model and data
REPORT = (
    *("index.html", "summary.json", "summary.md", "exports"),
    *("scores.parquet", "heads.parquet", "maps.parquet", "examples.parquet", "suspects.parquet"),
)


def walk(path: Path, depth: int | None = None, strict: bool = False) -> Iterator[Path]:
    """The visible files, through links, in order of name, without our reports.

    A file gives itself. A folder that cannot be read, or leads back to one above it, is passed over
    unless `strict`.
    """
    if not path.is_dir():
        yield from filter(Path.is_file, [path])
        return
    waiting = [(path, frozenset[Path]())]
    while waiting:
        folder, above = waiting.pop()
        try:
            if (real := folder.resolve()) in above:
                raise InputError(f"{folder}: links to a folder that holds it.")
            entries = sorted((x.name, x.is_dir()) for x in os.scandir(folder) if is_visible(x.name))
            if os.path.lexists(folder / WRITTEN):
                entries = [x for x in entries if x[0] not in REPORT]
        except (OSError, InputError) as error:
            if strict:
                raise InputError(describe(error)) from error
            continue
        yield from (folder / name for name, is_folder in entries if not is_folder)
        if len(above) != depth:
            waiting += [(folder / x, above | {real}) for x, is_folder in entries[::-1] if is_folder]


def is_visible(name: str) -> bool:
    return not name.startswith(".") and name not in _LITTER
