"""Run a command so that it, and all that it starts, ends when we do, even if we get SIGKILL.

The command runs under a small guard process, in a session of its own. The guard waits on a pipe
from us. When that closes, for whatever reason, or the command exits, it ends the whole session.
"""

import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import IO

import psutil
from filelock import FileLock

GRACE_SECONDS = 5


@contextmanager
def guarded(
    command: Sequence[str],
    folder: Path,
    environment: Mapping[str, str],
    output: IO[str] | int | None = subprocess.PIPE,
    lock: Path | None = None,
) -> Iterator[subprocess.Popen[str]]:
    """With `lock`, the command starts only once the last one that had that lock is wholly gone."""
    with subprocess.Popen(
        [sys.executable, "-P", "-m", __name__, str(lock or ""), *command],
        cwd=folder,
        env={**os.environ, **environment},
        stdin=subprocess.PIPE,
        stdout=output,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
        start_new_session=True,
    ) as guard:
        try:
            yield guard
        finally:
            guard.communicate()  # closes the pipe, then waits


def _guard(lock: str, command: Sequence[str]) -> int:
    with FileLock(lock) if lock else nullcontext():
        child = subprocess.Popen(command, stdin=subprocess.DEVNULL)
        over = threading.Event()

        def set_after(wait: Callable[[], object]) -> None:
            wait()
            over.set()

        signal.signal(signal.SIGTERM, lambda *_: over.set())
        for wait in (child.wait, lambda: os.read(0, 1)):
            threading.Thread(target=set_after, args=(wait,), daemon=True).start()
        over.wait()
        _end_session()
        return child.wait()


def _end_session() -> None:
    for number in (signal.SIGTERM, signal.SIGKILL):
        members = list(_session_members())
        for process in members:
            with suppress(psutil.Error):
                process.send_signal(number)
        psutil.wait_procs(members, timeout=GRACE_SECONDS)


def _session_members() -> Iterator[psutil.Process]:
    # Ray's workers make their own process groups, but stay in the session.
    for process in psutil.process_iter():
        with suppress(OSError, psutil.Error):
            ours = process.pid != os.getpid() and os.getsid(process.pid) == os.getpid()
            if ours and process.status() != psutil.STATUS_ZOMBIE:
                yield process


if __name__ == "__main__":
    sys.exit(_guard(sys.argv[1], sys.argv[2:]))
