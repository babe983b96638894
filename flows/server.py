"""The Prefect server: the user's, or else one on loopback for as long as it is needed."""

import os
import secrets
import socket
import sys
import time
import warnings
from base64 import b64encode
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

import httpx
from dotenv import dotenv_values
from filelock import FileLock

from ..tasks.core.errors import SdcError
from ..tasks.core.workspace import Workspace
from .guard import guarded

STARTUP_SECONDS = 180  # the first start builds a database, perhaps on a busy machine
AUTH_VARIABLE = "PREFECT_API_AUTH_STRING"
SERVED_VARIABLE = "SDC_SERVED"  # which workspace a runner serves
OUR_USER = "sdc-serve:"  # starts a secret that we made

# Prefect reads these when it is imported.
os.environ.setdefault("DO_NOT_TRACK", "1")
os.environ.setdefault("PREFECT_SERVER_ANALYTICS_ENABLED", "false")
os.environ.setdefault("PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY", "false")
warnings.filterwarnings("ignore", "Failed to create the Prefect home")  # we then use our own


class Server(NamedTuple):
    url: str
    secret: str | None  # user:password
    is_secret_ours: bool = False


def is_configured() -> bool:
    """Whether the user has a server, on which somebody may be watching."""
    from prefect.settings import PREFECT_API_URL

    return bool(PREFECT_API_URL.value())


@contextmanager
def prefect_server(workspace: Workspace, port: int = 0, serving: bool = False) -> Iterator[Server]:
    """The configured server, or one started on `port` (0 for any) that needs a secret.

    One for `serving` has a dashboard, and a database of its own, in which no other workspace's
    runner can find its flow runs.
    """
    from prefect.settings import (
        PREFECT_API_AUTH_STRING,
        PREFECT_API_URL,
        PREFECT_HOME,
        temporary_settings,
    )

    # Prefect reads .env only in the current folder, which may lie deeper in the workspace.
    secret = PREFECT_API_AUTH_STRING.value() or dotenv_values(workspace.root / ".env").get(
        AUTH_VARIABLE
    )
    if configured := PREFECT_API_URL.value():
        with temporary_settings({PREFECT_API_AUTH_STRING: secret}):
            _check_configured(configured)
            yield Server(configured, secret)
        return
    if is_ours := not serving or not secret or secret.startswith(OUR_USER):
        secret = OUR_USER + secrets.token_urlsafe(32)
    port = _claim_port(port)
    server = Server(f"http://127.0.0.1:{port}/api", secret, is_ours)
    is_own = serving or not os.access(PREFECT_HOME.value(), os.W_OK)
    home = workspace.private / "prefect" if is_own else PREFECT_HOME.value()
    home.mkdir(0o700, parents=True, exist_ok=True)
    command = [sys.executable, "-P", "-m", "prefect", "server", "start"]
    command += ["--host", "127.0.0.1", "--port", str(port), "--ui" if serving else "--no-ui"]
    environment = closed_server_settings(port, str(secret)) | {"PREFECT_HOME": str(home)}
    workspace.private.mkdir(exist_ok=True)
    log_path = workspace.private / "prefect-server.log"
    # Two servers that migrate Prefect's database at once would fail, so they start in turn.
    starting = FileLock(home / "sdc-server.lock")
    with (
        starting,
        log_path.open("w") as log,
        guarded(command, workspace.root, environment, log) as process,
        temporary_settings({PREFECT_API_URL: server.url, PREFECT_API_AUTH_STRING: secret}),
    ):
        deadline = time.monotonic() + STARTUP_SECONDS
        while not _knows_the_secret(server):
            if process.poll() is not None or time.monotonic() > deadline:
                raise SdcError(f"the local Prefect server did not start. See {log_path}.")
            time.sleep(0.2)
        starting.release()
        try:
            yield server
        finally:
            _deliver_logs_and_events()


def closed_server_settings(port: int, secret: str) -> dict[str, str]:
    """For a server on loopback that answers only who knows the secret, and no other site's page."""
    origins = [f"http://{host}:{port}" for host in ("127.0.0.1", "localhost")]
    return {
        "PREFECT_API_URL": f"{origins[0]}/api",
        "PREFECT_SERVER_API_AUTH_STRING": secret,
        "PREFECT_SERVER_API_CORS_ALLOWED_ORIGINS": ",".join(origins),
        AUTH_VARIABLE: secret,
    }


def _check_configured(url: str) -> None:
    from prefect import get_client

    with get_client(sync_client=True) as client:
        if error := client.api_healthcheck():
            raise SdcError(
                f"the Prefect server at {url} does not answer ({error}). Start it, or unset "
                "PREFECT_API_URL to use a temporary one."
            )
        try:
            client.hello()  # the health check needs no secret
        except httpx.HTTPStatusError as error:
            raise SdcError(
                f"the Prefect server at {url} refuses this workspace (status "
                f"{error.response.status_code}). It may serve another one. Unset PREFECT_API_URL "
                f"to use a server of our own, or set {AUTH_VARIABLE}."
            ) from error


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
        raise SdcError(f"port {port} is taken. Choose another with --port.") from error


def _knows_the_secret(server: Server) -> bool:
    """Another workspace's server may have taken the port meanwhile."""
    header = {"Authorization": f"Basic {b64encode(str(server.secret).encode()).decode()}"}
    with suppress(httpx.TransportError):
        # Plain HTTP on loopback: no proxy, and no certificates to load on every try.
        return httpx.get(
            f"{server.url}/hello", headers=header, trust_env=False, verify=False
        ).is_success
    return False
