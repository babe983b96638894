"""The Prefect server: the user's, or else one on loopback for as long as it is needed."""

import logging
import os
import socket
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from logging.handlers import RotatingFileHandler

import httpx
from filelock import FileLock

from ..tasks.errors import SdcError
from ..tasks.workspace import Workspace
from .guard import guarded

STARTUP_SECONDS = 180  # the first start builds a database, perhaps on a busy machine
LOG_BYTES = 10**7

# Prefect reads these when it is imported.
os.environ.setdefault("DO_NOT_TRACK", "1")
os.environ.setdefault("PREFECT_SERVER_ANALYTICS_ENABLED", "false")
os.environ.setdefault("PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY", "false")


@contextmanager
def prefect_server(workspace: Workspace, port: int = 0, dashboard: bool = False) -> Iterator[str]:
    """Yield the address of the configured API, or of one started on `port` (0 for any)."""
    from prefect.settings import PREFECT_API_URL, PREFECT_HOME, temporary_settings

    if configured := PREFECT_API_URL.value():
        _check_configured(configured)
        yield configured
        return
    port = _claim_port(port)
    url = f"http://127.0.0.1:{port}/api"
    command = [sys.executable, "-P", "-m", "prefect", "server", "start"]
    command += ["--host", "127.0.0.1", "--port", str(port), "--ui" if dashboard else "--no-ui"]
    log_path = workspace.private / "prefect-server.log"
    # Two servers that migrate Prefect's database at once would fail, so they start in turn.
    starting = FileLock(PREFECT_HOME.value() / "sdc-server.lock")
    with (
        starting,
        log_path.open("w") as log,
        guarded(command, workspace.root, {"PREFECT_API_URL": url}, log) as server,
        temporary_settings({PREFECT_API_URL: url}),
    ):
        deadline = time.monotonic() + STARTUP_SECONDS
        while not _is_healthy(url):
            if server.poll() is not None or time.monotonic() > deadline:
                raise SdcError(f"the local Prefect server did not start. See {log_path}.")
            time.sleep(0.2)
        starting.release()
        try:
            yield url
        finally:
            _deliver_logs_and_events()


def log_to_file(workspace: Workspace) -> None:
    """Send to the workspace's log all that Prefect and the stages would print."""
    from prefect.logging.handlers import PrefectConsoleHandler

    replaced = PrefectConsoleHandler | RotatingFileHandler
    for logger in (logging.root, *logging.root.manager.loggerDict.values()):
        if isinstance(logger, logging.Logger):
            logger.handlers = [x for x in logger.handlers if not isinstance(x, replaced)]
    file = RotatingFileHandler(workspace.log, maxBytes=LOG_BYTES, backupCount=1, encoding="utf-8")
    file.setFormatter(logging.Formatter("%(asctime)s %(name)s: %(message)s"))
    logging.root.addHandler(file)
    logging.getLogger("sdc").setLevel(logging.INFO)
    logging.raiseExceptions = False  # a full disk gets one message, not one for each line


def _check_configured(url: str) -> None:
    from prefect import get_client

    with get_client(sync_client=True) as client:
        if error := client.api_healthcheck():
            raise SdcError(
                f"the Prefect server at {url} does not answer ({error}). Start it, or unset "
                "PREFECT_API_URL to use a temporary one."
            )


def _deliver_logs_and_events() -> None:
    """Prefect sends both in the background, and task runs exist only through events."""
    from prefect.events.worker import EventsWorker
    from prefect.logging.handlers import APILogWorker

    APILogWorker.drain_all(timeout=10)
    EventsWorker.drain_all(timeout=10)


def _claim_port(port: int) -> int:
    try:
        with socket.create_server(("127.0.0.1", port)) as listener:
            return listener.getsockname()[1]
    except OSError as error:
        raise SdcError(
            f"port {port} is taken. Choose another with --port, or set PREFECT_API_URL to use a "
            "server that is already running."
        ) from error


def _is_healthy(url: str) -> bool:
    with suppress(httpx.TransportError):
        # Plain HTTP on loopback: no proxy, and no certificates to load on every try.
        return httpx.get(f"{url}/health", trust_env=False, verify=False).is_success
    return False
