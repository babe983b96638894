"""What must hold before and after a run of the flow, however it was started."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from filelock import FileLock, Timeout

from ..tasks.core.compute import ComputeSettings
from ..tasks.core.counts import counted
from ..tasks.core.errors import InputError, SdcError
from ..tasks.core.files import check_room
from ..tasks.core.remote import find_remote, store_folder
from ..tasks.core.storage import S3Folder, StorageError
from ..tasks.core.workspace import Stage, Workspace
from ..tasks.datasets.sources import RECEIPT, SOURCES
from ..tasks.training.output import count_failed
from .terminal import Terminal


class RunsFailed(SdcError):
    """The pipeline finished, but some runs raised an error."""


@contextmanager
def exclusive(workspace: Workspace) -> Iterator[None]:
    """One run at a time in a workspace. A process may enter again while it holds the lock."""
    workspace.private.mkdir(exist_ok=True)
    lock = FileLock(workspace.private / "run.lock", is_singleton=True, thread_local=False)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        Terminal().say("Another run is using this workspace. Waiting for it to end.")
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


def check_storage(workspace: Workspace, compute: ComputeSettings, push: bool, pull: bool) -> bool:
    """Stop now if storage that the run needs does not answer. Returns whether there is a remote."""
    remote = find_remote(workspace)
    if push and not remote:
        raise InputError("there is no remote to push to. Set one: sdc remote s3://bucket/folder")
    if isinstance(store := store_folder(workspace, compute), S3Folder):
        store.check()
    if remote and remote.folder and (push or pull):
        try:
            remote.folder.check()
        except StorageError as error:
            raise StorageError(f"{error} `sdc run --no-pull` works without the remote.") from error
    return remote is not None


def check_disk(workspace: Workspace, stages: Sequence[Stage]) -> None:
    """For all the downloads together, before the first starts."""
    due = [x.name for x in stages if x.kind == "download"]
    due = [x for x in due if not (workspace.source(x) / RECEIPT).exists()]
    needed = sum(file.lacking_in(workspace.downloads) for x in due for file in SOURCES[x].files)
    check_room(workspace.root, needed, "the downloads", "Make room, or give a copy with --data.")


def raise_for_failed_runs(workspace: Workspace, names: Sequence[str]) -> None:
    if failed := sum(count_failed(workspace.runs(name)) for name in names):
        raise RunsFailed(
            f"{counted(failed, 'run[s]')} failed; see {workspace.log}. Run again to retry them."
        )
