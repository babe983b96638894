"""What `sdc remove` and `sdc clean` would delete. Neither touches a file of the user's."""

import shutil
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from ..core.display import Display
from ..core.errors import InputError
from ..core.workspace import OUTPUTS, Stage, Workspace
from ..params.schema import Params
from ..training.output import read_chosen
from .activity import forget_failure
from .lock import Lock
from .outputs import protect
from .private_files import delete_files, our_files

CACHES = {
    "downloads": "copies of downloads",
    "unpacked": "unpacked archives",
    "features": "backbones' features",
}


class Removal(NamedTuple):
    stages: Sequence[Stage]  # whose outputs go, with their entries in dvc.lock
    paths: dict[str, list[Path]]  # all that goes, by what it is: outputs, or files under .sdc

    def sizes(self) -> dict[str, int]:
        """In bytes, of what is there."""
        found = {k: [x for x in paths if x.exists()] for k, paths in self.paths.items()}
        return {what: sum(map(_size, paths)) for what, paths in found.items() if paths}

    def carry_out(self, workspace: Workspace, display: Display) -> None:
        for stage in self.stages:
            forget_failure(workspace, stage)
        protect(workspace, self.stages, display)
        paths = [x for own in self.paths.values() for x in own]
        delete_files((x for x in paths if x.is_relative_to(workspace.private)), workspace.private)
        for path in (x for x in paths if not x.is_relative_to(workspace.private)):
            if path.is_dir() and not path.is_symlink():
                shutil.rmtree(path)
            else:
                path.unlink(missing_ok=True)
        Lock(workspace).drop(self.stages)


def of_experiments(workspace: Workspace, params: Params, names: Sequence[str]) -> Removal:
    """Or of audits."""
    kinds = {x: ["audit"] if x in params.audits else ["shard", "train", "score"] for x in names}
    stages = [Stage(kind, name) for name in names for kind in kinds[name]]
    paths = {f"{OUTPUTS[x.kind]}/{x.name}": [workspace.output(x)] for x in stages}
    return Removal(stages, paths | {"curves and drawings": _private_files(workspace, names)})


def of_the_unused(workspace: Workspace, params: Params) -> Removal:
    """What nothing in params.yaml needs, and caches that a stage would fill again."""
    names, store = [*params.names, *params.audits], workspace.store
    needed = {key for name in names for key in _keys(workspace, name)}
    stages = [
        stage
        for stage in Lock(workspace).stages()
        if stage.kind in ("shard", "train", "score", "audit") and stage.name not in names
    ]

    asked = {*workspace.asked.read_text().split()} if workspace.asked.exists() else set()

    def unused(kind: str) -> list[Path]:
        """A store that is linked elsewhere may serve other workspaces too."""
        is_own = (store / kind).resolve().is_relative_to(workspace.root.resolve())
        files = our_files(store / kind, kind)
        keys = {x: x.relative_to(store / kind).parts[0].partition(".")[0] for x in files}
        return [x for x, key in keys.items() if key not in needed and (is_own or key in asked)]

    gone = [workspace.output(stage) for stage in stages]
    gone += _private_files(workspace, {stage.name for stage in stages})
    return Removal(
        stages,
        {
            "outputs of what params.yaml no longer has": [*dict.fromkeys(gone)],
            "stored runs that no experiment uses": unused("runs"),
            "checkpoints of such runs": unused("checkpoints"),
            "slices of earlier audits": unused("audits"),
            **{what: our_files(store / kind, kind) for kind, what in CACHES.items()},
        },
    )


def _keys(workspace: Workspace, name: str) -> list[str]:
    """Of the runs that it has, and of those that it was training when it was stopped."""
    keys = file.read_text().split() if (file := workspace.needed(name)).exists() else []
    with suppress(InputError):
        keys += [x.key for x in read_chosen(workspace.runs(name), with_the_rest=True)]
    return keys


def _private_files(workspace: Workspace, names: Iterable[str]) -> list[Path]:
    return [
        path
        for x in names
        for path in (
            *our_files(workspace.curves / x, "curves"),
            *our_files(workspace.drawings / x, "drawings"),
            workspace.needed(x),
            workspace.revision(x),
        )
    ]


def _size(path: Path) -> int:
    files = [path] if path.is_symlink() else [path, *path.rglob("*")]
    found = (x.lstat() for x in files if not x.is_dir())
    return sum(x.st_size for x in found if x.st_nlink == 1)  # another name would keep it
