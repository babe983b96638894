"""A stage's folder is replaced only once it holds nothing but what a stage wrote, unchanged.

A file is ours if this workspace saw it written, or if dvc.lock lists it, as after a pull.
"""

import json
import os
import shutil
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import NamedTuple

from ..core.counts import counted
from ..core.display import Display
from ..core.errors import InputError
from ..core.files import hash_file, stamp, whole_folder, write_whole
from ..core.settings import INPUTS
from ..core.workspace import Stage, Workspace
from .lock import Lock

KEPT = "kept"
DISPOSABLE = ".DS_Store"  # macOS leaves one in each folder that it shows
NAMED = 10  # files, before the rest are only counted


class Seen(NamedTuple):
    size: int
    stamp: str  # while it holds, the file need not be read again
    md5: str


@contextmanager
def replacing(workspace: Workspace, stage: Stage, display: Display) -> Iterator[Path]:
    """Yield an empty folder that becomes the stage's output if the block succeeds."""
    output = workspace.output(stage)
    with whole_folder(output) as folder:
        yield folder
        written = {output / file.relative_to(folder): _look(file) for file in _files(folder)}
        protect(workspace, [stage], display)
    _remember(workspace, stage, written)


def protect(workspace: Workspace, stages: Iterable[Stage], display: Display) -> None:
    """Take the user's files out of these stages' way.

    In data/ the run stops instead: an edit there is meant as an input, and must not be passed over.
    """
    lock, foreign = Lock(workspace), {}
    for stage in stages:
        found = _foreign_files(workspace, stage, lock)
        if found and stage.kind == "download":
            raise InputError(_explain_stop(workspace, stage.name, found))
        foreign |= found
    for number, (file, cause) in enumerate(foreign.items()):
        kept = keep(workspace, file)
        if number < NAMED:
            display.note(f"{file.relative_to(workspace.root)}: {cause}. It is now {kept}.")
    if len(foreign) > NAMED:
        display.note(f"{len(foreign) - NAMED:,} more such files are now in {KEPT}/.")


def keep(workspace: Workspace, file: Path, copy: bool = False) -> Path:
    """Move or copy it to kept/<today>/, under its own path. Returns its place in the workspace."""
    today, name = time.strftime("%Y-%m-%d"), file.relative_to(workspace.root)
    places = (Path(KEPT, f"{today}-{n}" if n > 1 else today, name) for n in count(1))
    place = next(x for x in places if _is_free(workspace.root / x))
    (workspace.root / place).parent.mkdir(parents=True, exist_ok=True)
    (shutil.copy if copy else shutil.move)(file, workspace.root / place)
    return place


def _is_free(path: Path) -> bool:
    return not os.path.lexists(path) and not any(map(Path.is_file, path.parents))


def _foreign_files(workspace: Workspace, stage: Stage, lock: Lock) -> dict[Path, str]:
    """Each with what is wrong."""
    known = _recall(workspace, stage)
    present = {file: _look(file, known.get(file)) for file in _files(workspace.output(stage))}
    doubtful = [x for x in present if x not in known or known[x].md5 != present[x].md5]
    locked = lock.checksums(stage, {k: x.md5 for k, x in present.items()}) if doubtful else {}
    foreign = {}
    for file in (x for x in doubtful if locked.get(x) != present[x].md5):
        foreign[file] = "not a file that we wrote"
        if file in known or file in locked:
            shorter = file in known and present[file].size < known[file].size
            foreign[file] = f"{'truncated or ' * shorter}edited since we wrote it"
    if (ours := known | {k: x for k, x in present.items() if k not in foreign}) != known:
        _remember(workspace, stage, ours)
    return foreign


def _explain_stop(workspace: Workspace, source: str, foreign: dict[Path, str]) -> str:
    (file, cause), *others = foreign.items()
    more = f", and likewise {counted(len(others), 'more file[s]')} there" if others else ""
    return (
        f"{file.relative_to(workspace.root)}: {cause}{more}. The download would delete it, so "
        f"nothing was run. Move it to {INPUTS}/{source}/. If that folder then holds all your data, "
        f"use it with: sdc run NAME --data {INPUTS}/{source}"
    )


def _files(path: Path) -> Iterator[Path]:
    """Hidden ones too. A link counts as a file, and is not followed."""
    if path.is_dir() and not path.is_symlink():
        for child in sorted(path.iterdir()):
            yield from _files(child)
    elif os.path.lexists(path) and path.name != DISPOSABLE:
        yield path


def _look(file: Path, before: Seen | None = None) -> Seen:
    if not file.is_file():
        return Seen(0, "", "no plain file")
    now = stamp(file)
    if before and before.stamp == now:
        return before
    return Seen(file.stat().st_size, now, hash_file(file, "md5").hex())


def _recall(workspace: Workspace, stage: Stage) -> dict[Path, Seen]:
    with suppress(OSError, ValueError, TypeError):
        listed = json.loads(_ledger(workspace, stage).read_bytes())
        return {workspace.root / name: Seen(*seen) for name, seen in listed.items()}
    return {}


def _remember(workspace: Workspace, stage: Stage, files: dict[Path, Seen]) -> None:
    listed = {str(file.relative_to(workspace.root)): seen for file, seen in files.items()}
    write_whole(_ledger(workspace, stage), json.dumps(listed).encode())


def _ledger(workspace: Workspace, stage: Stage) -> Path:
    return workspace.private / "written" / f"{stage}.json"
