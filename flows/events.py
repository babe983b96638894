"""A stage runs under DVC, in another process. It reaches the flow through marked lines of JSON."""

import json
import time
from typing import Any, Self

EVENTS_VARIABLE = "SDC_EVENTS"  # set when a flow is listening
PLAN_VARIABLE = "SDC_PLAN"  # the stages that a flow has yet to run
MARK = "@sdc "
PROGRESS_SECONDS = 0.1


class Relay:
    """The display of a stage that a flow started."""

    def __init__(self) -> None:
        self._last_progress = 0.0

    def __enter__(self) -> Self:
        _send("start")
        return self

    def __exit__(self, *_: object) -> None:
        pass

    def note(self, text: str) -> None:
        _send("note", text)

    def progress(self, label: str, done: float, total: float) -> None:
        if done >= total or time.monotonic() - self._last_progress >= PROGRESS_SECONDS:
            self._last_progress = time.monotonic()
            _send("progress", label, done, total)

    def fail(self, message: str, status: int) -> None:
        _send("fail", message, status)


def parse_event(line: str) -> list[Any] | None:
    """[kind, *arguments], or None for a line of other output."""
    return json.loads(line.removeprefix(MARK)) if line.startswith(MARK) else None


def _send(*event: object) -> None:
    # One write, on a line of its own, since other processes share the pipe.
    print(f"\n{MARK}{json.dumps(event)}\n", end="", flush=True)
