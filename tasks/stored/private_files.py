"""Tell the files that we wrote under .sdc from any that a user keeps among them.

Ours are named by hashes. Those of an unpacked archive are not, and so are listed.
"""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from ..datasets.entries import unpacked_files
from ..datasets.sources import SOURCES

_KEY, _PARTIAL = "[0-9a-f]{24}", r"(\.[0-9a-f]{8}\.partial)?"
_HASH = "[0-9a-f]{32}"
FORMS = {  # of the paths of our files, from each kind's folder
    "runs": rf"{_KEY}/(run\.json|weights\.safetensors)",
    "checkpoints": rf"{_KEY}\.safetensors",
    "audits": rf"{_HASH}/(revision|\w+/(\d+|{_HASH})\.safetensors)",
    "features": rf"{_KEY}/[0-9a-f]{{2}}/{_HASH}\.npy",
    "curves": r".+_seed\d+_[0-9a-f]{8}(\.csv|/events\.out\.tfevents\.\d+\.[^/]*)",
    "drawings": rf"{_KEY}/(section\.html|[^/]+/index\.html|.+/[a-z0-9-]+\.(svg|pdf|csv|tex))",
}


def our_files(folder: Path, kind: str) -> list[Path]:
    if kind == "unpacked":
        return [x for own in folder.glob("*") if not own.is_symlink() for x in unpacked_files(own)]
    if kind == "downloads":
        whole = [file.place_in(folder) for source in SOURCES.values() for file in source.files]
        places = {*whole, *(x.with_name(f"{x.name}.partial") for x in whole)}
        return [x for x in _plain_files(folder) if x in places]
    form = re.compile(FORMS[kind] + _PARTIAL)
    return [x for x in _plain_files(folder) if form.fullmatch(x.relative_to(folder).as_posix())]


def _plain_files(folder: Path) -> Iterator[Path]:
    """We make no links, so none below the folder is ours, and none is followed."""
    for root, _, names in os.walk(folder):
        yield from (Path(root, x) for x in names if not Path(root, x).is_symlink())


def delete_files(files: Iterable[Path], folder: Path) -> None:
    """Delete them, and then the folders below `folder` that they leave empty."""
    parents = set()
    for file in files:
        file.unlink(missing_ok=True)
        parents.add(file.parent)
    for parent in sorted(parents, reverse=True):
        with suppress(OSError):  # it holds something else
            while parent != folder and parent.is_relative_to(folder):
                parent.rmdir()
                parent = parent.parent
