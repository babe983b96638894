"""Take the stages through DVC in this process, so that DVC and torch are imported once."""

import os
import sys
import time
import traceback
from collections.abc import Sequence
from contextlib import chdir, nullcontext
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from ..tasks.core.errors import SdcError, describe
from ..tasks.core.workspace import FINGERPRINT, Stage, Workspace
from ..tasks.datasets.sources import download_size
from ..tasks.params.load import load_params
from ..tasks.stages.pipeline import run_stage
from . import steps
from .dvc import Dvc, Outcome, as_dvc_error
from .log import log_to_file, printing_to_the_log
from .terminal import Terminal

STARTED = time.time()  # before a stage's code, or the user's, is imported


def run_here(
    workspace: Workspace,
    stages: Sequence[Stage],
    due: Sequence[Stage],
    pull: bool = False,
    push: bool = False,
    debug: bool = False,
) -> None:
    if not debug:
        log_to_file(workspace)
    with chdir(workspace.root), nullcontext() if debug else printing_to_the_log(workspace) as file:
        terminal = Terminal(file=file, bars=not debug)
        dvc = DvcHere(workspace, terminal, debug=debug)
        for place, stage in enumerate([FINGERPRINT, *stages]):
            if stage == FINGERPRINT or stage in due:
                steps.reproduce(dvc, terminal, stage, stages[place:], pull)
            else:
                terminal.announce(str(stage))
                terminal.note("up to date")
        if push:
            steps.push(dvc, terminal, stages)


class _Escape(BaseException):
    """Carries a stage's error past DVC, which would wrap it. Without one, a shell is needed."""


@dataclass(frozen=True)
class DvcHere(Dvc):
    debug: bool = False

    def _repro(self, stage: Stage, to_come: Sequence[Stage], pull: bool) -> Outcome:
        if self._needs_ray(stage) or _code_was_edited():
            return super()._repro(stage, to_come, pull)
        from .dvc_internals import reproduce

        outcome = Outcome()

        def run(command: str) -> None:
            if command.split() != ["sdc", "stage", *filter(None, stage)]:  # the user has changed it
                raise _Escape
            outcome.worked = True
            try:
                run_stage(self.workspace, stage, self.display, to_come, self.debug)
            except Exception as error:
                raise _Escape(error) from None

        try:
            with chdir(self.workspace.root), FileLock(self.lane_lock), as_dvc_error("repro"):
                reproduce(self.workspace.root, str(stage), pull, run, _is_fetched(stage))
            return outcome
        except _Escape as escape:
            errors = escape.args
        if not errors:
            return super()._repro(stage, to_come, pull)
        if self.debug or isinstance(error := errors[0], SdcError | OSError):
            raise errors[0]
        traceback.print_exception(error)
        raise SdcError(f"{stage}: {describe(error)}. More is in {self.workspace.log}.")

    def _needs_ray(self, stage: Stage) -> bool:
        """Then it runs under the guard, which ends all of Ray whatever becomes of us."""
        if self.debug or stage.kind != "train":
            return stage.kind == "audit" and not self.debug
        from ..tasks.stages.capacity import needs_ray  # it imports torch

        return needs_ray(load_params(self.workspace).compute)


def _is_fetched(stage: Stage) -> bool:
    """Nobody edits a downloaded archive, so DVC's cache can share the file."""
    return stage.kind == "download" and download_size(stage.name) > 0


def _code_was_edited() -> bool:
    """Then this process has old code, and a stage would record the new code's fingerprint."""
    files = [getattr(module, "__dict__", {}).get("__file__") for module in [*sys.modules.values()]]
    own = (Path(x) for x in files if isinstance(x, str) and f"-packages{os.sep}" not in x)
    return any(file.exists() and file.stat().st_ctime > STARTED for file in own)
