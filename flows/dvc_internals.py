"""DVC as a library, with a stage's command run by us. Only this module uses its private names."""

import logging
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import dvc.stage.run
from dvc.logger import set_loggers_level
from dvc.repo import Repo


def changed_stages(root: Path, targets: Sequence[str]) -> Collection[str]:
    """As `dvc status`."""
    with _opened(root) as repo:
        return repo.status(targets)


def reproduce(root: Path, target: str, pull: bool, run: Callable[[str], None], link: bool) -> None:
    """As `dvc repro --single-item`, but `run` gets the command that a shell would.

    With `link`, the outputs and their copies in the cache are the same files.
    """
    config = {"cache": {"type": "hardlink,copy"}} if link else None
    in_a_shell, dvc.stage.run._run = dvc.stage.run._run, lambda _, cmd, **__: run(cmd)
    try:
        with _opened(root, config) as repo:
            repo.reproduce(target, single_item=True, pull=pull)
    finally:
        dvc.stage.run._run = in_a_shell


@contextmanager
def _opened(root: Path, config: dict[str, Any] | None = None) -> Iterator[Any]:
    with (
        set_loggers_level(logging.CRITICAL),
        Repo(str(root), config=config, _wait_for_lock=True) as repo,
    ):
        yield repo
