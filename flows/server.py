"""A Prefect server on loopback, for when the user has none."""

import logging
import os
import socket
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import httpx

from ..tasks.errors import SdcError
from ..tasks.workspace import Workspace
from .guard import guarded

STARTUP_SECONDS = 180  # the first start builds a database, perhaps on a busy machine

# Prefect reads these when it is imported.
os.environ.setdefault("DO_NOT_TRACK", "1")
os.environ.setdefault("PREFECT_SERVER_ANALYTICS_ENABLED", "false")
os.environ.setdefault("PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY", "false")


@contextmanager
def prefect_server(workspace: Workspace) -> Iterator[str]:
    """Yield the address of the configured Prefect API, or else of one started for this block."""
    from prefect.settings import PREFECT_API_URL, temporary_settings

    if configured := PREFECT_API_URL.value():
        yield configured
        return
    port = _free_port()
    url = f"http://127.0.0.1:{port}/api"
    command = [sys.executable, "-P", "-m", "prefect", "server", "start", "--no-ui"]
    command += ["--host", "127.0.0.1", "--port", str(port)]
    with (
        workspace.log.open("a") as log,
        guarded(command, workspace.root, {"PREFECT_API_URL": url}, log) as server,
        temporary_settings({PREFECT_API_URL: url}),
    ):
        deadline = time.monotonic() + STARTUP_SECONDS
        while not _is_healthy(url):
            if server.poll() is not None or time.monotonic() > deadline:
                raise SdcError(f"the local Prefect server did not start. See {workspace.log}.")
            time.sleep(0.2)
        try:
            yield url
        finally:
            _deliver_logs_and_events()


def log_to_file(workspace: Workspace) -> None:
    """Send to the workspace's log all that Prefect would print."""
    from prefect.logging.handlers import PrefectConsoleHandler

    file = logging.FileHandler(workspace.log, encoding="utf-8")
    file.setFormatter(logging.Formatter("%(asctime)s %(name)s: %(message)s"))
    for logger in (logging.root, *logging.root.manager.loggerDict.values()):
        if isinstance(logger, logging.Logger):
            logger.handlers = [
                x for x in logger.handlers if not isinstance(x, PrefectConsoleHandler)
            ]
    logging.root.addHandler(file)
    logging.getLogger("sdc").setLevel(logging.INFO)


def _deliver_logs_and_events() -> None:
    """Prefect sends both in the background, and task runs exist only through events."""
    from prefect.events.worker import EventsWorker
    from prefect.logging.handlers import APILogWorker

    APILogWorker.drain_all(timeout=10)
    EventsWorker.drain_all(timeout=10)


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def _is_healthy(url: str) -> bool:
    with suppress(httpx.TransportError):
        return httpx.get(f"{url}/health", trust_env=False, verify=False).is_success
    return False
