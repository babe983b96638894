"""Ask DVC to bring stages up to date. It alone decides what is stale."""

import logging
import os
import sys
import sysconfig
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from ..tasks.core.display import Display
from ..tasks.core.errors import InputError, SdcError
from ..tasks.core.files import write_whole
from ..tasks.core.workspace import Stage, Workspace
from ..tasks.training.runs import group_by
from .events import EVENTS_VARIABLE, PLAN_VARIABLE, parse_event
from .guard import guarded

FEW_TARGETS = 4

chatter = logging.getLogger("sdc.stage")  # all that DVC, Ray and a stage's libraries print


class DvcError(SdcError):
    pass


@contextmanager
def as_dvc_error(command: str) -> Iterator[None]:
    """For DVC as a library, which wraps an error in others."""
    try:
        yield
    except Exception as error:
        causes: list[BaseException] = [error]
        while causes[-1].__cause__:
            causes.append(causes[-1].__cause__)
        raise DvcError(f"dvc {command}: {': '.join(map(str, causes)).rstrip('.')}.") from error


@dataclass
class Outcome:
    worked: bool = False  # whether a stage's command ran
    lines: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Dvc:
    workspace: Workspace
    display: Display
    lane: str = "stage"  # commands in one lane never overlap

    def stale(self, stages: Sequence[Stage]) -> set[Stage]:
        from .dvc_internals import changed_stages  # DVC takes a second to import

        # DVC reads all of params.yaml again for each target, so many are asked for as their group.
        groups = group_by(stages, lambda stage: stage.kind)
        targets = [
            y for x in groups for y in (map(str, x) if len(x) <= FEW_TARGETS else [x[0].kind])
        ]
        with as_dvc_error("status"):
            changed = changed_stages(self.workspace.root, targets)
        return {stage for stage in stages if str(stage) in changed}

    def reproduce(self, stage: Stage, to_come: Sequence[Stage], pull: bool = False) -> Outcome:
        """`to_come` are the stages that will follow, whose folders it must look after."""
        lock_file, backup = self.workspace.lock, self.workspace.private / f"{self.lane}.lock.bak"
        write_whole(backup, lock_file.read_bytes() if lock_file.exists() else b"schema: '2.0'\n")
        try:
            return self._repro(stage, to_come, pull)
        except BaseException:
            # DVC rewrites dvc.lock in place, and deletes a stage's outputs before it runs.
            with suppress(SdcError, OSError):
                backup.replace(lock_file)
                if stage.name:  # the others' outputs stay, or are written anew each time
                    self.call("checkout", "--allow-missing", str(stage))
            raise

    @property
    def lane_lock(self) -> Path:
        return self.workspace.private / f"{self.lane}.lock"

    def _repro(self, stage: Stage, to_come: Sequence[Stage], pull: bool) -> Outcome:
        plan = {PLAN_VARIABLE: " ".join(map(str, to_come))}
        return self.call("repro", "--single-item", *["--pull"] * pull, str(stage), **plan)

    def call(self, *arguments: str, **variables: str) -> Outcome:
        command = [sys.executable, "-P", "-m", "dvc", "--wait-for-lock", *arguments]
        environment = {
            "PATH": os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path()]),
            "SHELL": "/bin/sh",  # a shell's start-up files could put another `sdc` first
            "DVC_NO_ANALYTICS": "1",
            EVENTS_VARIABLE: "1",
            **variables,
        }
        outcome, failure = Outcome(), None
        with guarded(command, self.workspace.root, environment, lock=self.lane_lock) as process:
            for line in filter(None, map(str.rstrip, process.stdout or ())):
                match parse_event(line):
                    case ["start"]:
                        outcome.worked = True
                    case ["note", text]:
                        self.display.note(text)
                    case ["progress", label, done, total]:
                        self.display.progress(label, done, total)
                    case ["fail", message, status]:
                        failure = (InputError if status == 2 else SdcError)(message)
                    case _:
                        chatter.info(line)
                        outcome.lines.append(line)
        if process.returncode:
            raise failure or DvcError(self._explain(arguments, outcome.lines))
        return outcome

    def _explain(self, arguments: Sequence[str], lines: list[str]) -> str:
        errors = [line.removeprefix("ERROR: ") for line in lines if line.startswith("ERROR: ")]
        cause = "; ".join(errors or lines[-1:]) or "it was killed"
        return f"dvc {arguments[0]}: {cause}. More is in {self.workspace.log}."
