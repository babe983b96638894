"""The steps of a run, as the user sees them. The flow makes each a Prefect task."""

import time
from collections.abc import Sequence

from ..tasks.core.workspace import FINGERPRINT, Stage
from .dvc import Dvc
from .terminal import Terminal, duration


def reproduce(
    dvc: Dvc, terminal: Terminal, stage: Stage, to_come: Sequence[Stage], pull: bool
) -> list[str]:
    """Returns what else was printed."""
    started, shown = time.monotonic(), stage != FINGERPRINT
    if shown:
        terminal.announce(str(stage))
    with terminal:
        outcome = dvc.reproduce(stage, to_come, pull and shown)
    if shown:
        elapsed = duration(time.monotonic() - started)
        dvc.display.note(f"done in {elapsed}" if outcome.worked else "up to date")
    return outcome.lines


def push(dvc: Dvc, terminal: Terminal, stages: Sequence[Stage]) -> None:
    terminal.announce("push")
    dvc.display.note(" ".join(dvc.call("push", "--run-cache", *map(str, stages)).lines[-1:]))
