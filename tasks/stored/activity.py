"""Which stages are at work, whoever started them, and how the last try of each failed."""

from bdb import BdbQuit
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from ..core.errors import describe
from ..core.workspace import Stage, Workspace


@contextmanager
def at_work(workspace: Workspace, stage: Stage) -> Iterator[None]:
    with FileLock(_file(workspace, stage, "lock")):  # the system frees it if we are killed
        forget_failure(workspace, stage)
        try:
            yield
        except BdbQuit:
            raise
        except Exception as error:
            with suppress(OSError):
                _file(workspace, stage, "failed").write_text(describe(error), "utf-8", "replace")
            raise


def is_at_work(workspace: Workspace, stage: Stage) -> bool:
    try:
        if (file := _file(workspace, stage, "lock")).exists():
            with FileLock(file, blocking=False):
                pass
    except OSError as error:  # or else the workspace is read-only
        return isinstance(error, Timeout)
    return False


def last_failure(workspace: Workspace, stage: Stage) -> str | None:
    file = _file(workspace, stage, "failed")
    return file.read_text("utf-8") if file.exists() else None


def forget_failure(workspace: Workspace, stage: Stage) -> None:
    _file(workspace, stage, "failed").unlink(missing_ok=True)


def _file(workspace: Workspace, stage: Stage, suffix: str) -> Path:
    return workspace.private / "activity" / f"{stage}.{suffix}"
