"""Ask DVC to bring stages up to date. It alone decides what is stale."""

import json
import logging
import os
import sys
import sysconfig
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from ..tasks.display import Display
from ..tasks.errors import InputError, SdcError
from ..tasks.files import write_whole
from ..tasks.workspace import Workspace
from .events import EVENTS_VARIABLE, parse_event
from .guard import guarded

chatter = logging.getLogger("sdc.stage")  # all that DVC, Ray and a stage's libraries print


class DvcError(SdcError):
    pass


@dataclass
class Outcome:
    worked: bool = False  # whether a stage's command ran
    lines: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Dvc:
    workspace: Workspace
    display: Display

    def is_up_to_date(self, stages: Sequence[str]) -> bool:
        try:
            self.call("status", "--quiet", *stages)
        except DvcError:
            return False
        return True

    def stale(self, stages: Sequence[str]) -> set[str]:
        return set(json.loads(self.call("status", "--json", *stages).lines[-1]))

    def reproduce(self, stage: str, force: bool = False, pull: bool = False) -> Outcome:
        flags = ["--force"] * force + ["--pull"] * pull
        lock_file, backup = (
            self.workspace.root / "dvc.lock",
            self.workspace.private / "dvc.lock.bak",
        )
        write_whole(backup, lock_file.read_bytes() if lock_file.exists() else b"schema: '2.0'\n")
        try:
            return self.call("repro", "--single-item", *flags, stage)
        except BaseException:
            # DVC rewrites dvc.lock in place, and deletes a stage's outputs before it runs.
            with suppress(SdcError, OSError):
                backup.replace(lock_file)
                self.call("checkout", "--force", "--allow-missing", stage)
            raise

    def call(self, *arguments: str) -> Outcome:
        command = [sys.executable, "-P", "-m", "dvc", "--wait-for-lock", *arguments]
        environment = {
            "PATH": os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path()]),
            "SHELL": "/bin/sh",  # a shell's start-up files could put another `sdc` first
            "DVC_NO_ANALYTICS": "1",
            EVENTS_VARIABLE: "1",
        }
        outcome, failure = Outcome(), None
        lock = self.workspace.private / "stage.lock"
        with guarded(command, self.workspace.root, environment, lock=lock) as process:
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
