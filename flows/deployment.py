"""`sdc serve`: register the deployment sdc/full, and run its flow runs in this workspace."""

import os
import shlex
import subprocess
import sys
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from datetime import UTC, datetime, timedelta

from dotenv import set_key, unset_key
from filelock import FileLock, Timeout

from ..tasks.core.errors import InputError, SdcError
from ..tasks.core.files import add_lines, write_whole
from ..tasks.core.workspace import Workspace
from .guard import guarded
from .server import AUTH_VARIABLE, SERVED_VARIABLE, Server, prefect_server
from .terminal import Terminal

NAME = "full"
SILENCE = timedelta(minutes=1)  # after which a runner, which polls every 10 s, counts as gone


def serve(workspace: Workspace, port: int) -> None:
    with (
        _only_runner(workspace),
        prefect_server(workspace, port, serving=True) as server,
        _shared_with_the_user(workspace, server) if server.is_secret_ours else nullcontext(),
    ):
        identity = _identify(workspace)
        _check_unserved(server.url, identity)
        Terminal().say(_instructions(workspace, server))
        environment = {"PREFECT_API_URL": server.url, SERVED_VARIABLE: identity}
        environment |= {AUTH_VARIABLE: server.secret} if server.secret else {}
        # Under a guard, so that no flow run outlives this process.
        command = [sys.executable, "-P", "-m", __name__]
        with guarded(command, workspace.root, environment, output=None) as runner:
            if runner.wait():
                raise SdcError("the deployment's runner stopped; its last words are above.")


def _instructions(workspace: Workspace, server: Server) -> str:
    lines = [
        f"Serving sdc/{NAME} for {workspace.root}. Ctrl-C stops it. In another terminal, "
        "in that folder:",
        f"  export PREFECT_API_URL={server.url}",
        f"  prefect deployment run sdc/{NAME} --watch",
    ]
    if any(name.lower() in ("http_proxy", "all_proxy") for name in os.environ):
        lines.insert(1, f"  export no_proxy={shlex.quote(os.environ.get('no_proxy', ''))}")
    if server.is_secret_ours:
        lines.append(f"The dashboard asks for {AUTH_VARIABLE}, which is in .env there.")
    return "\n".join(lines)


@contextmanager
def _only_runner(workspace: Workspace) -> Iterator[None]:
    workspace.private.mkdir(exist_ok=True)
    lock = FileLock(workspace.private / "serve.lock")
    try:
        lock.acquire(blocking=False)
    except Timeout as error:
        raise SdcError(f"{workspace.root} is being served already.") from error
    try:
        yield
    finally:
        lock.release()


@contextmanager
def _shared_with_the_user(workspace: Workspace, server: Server) -> Iterator[None]:
    """Prefect reads .env in the current folder. Only its owner may, and git must not."""
    file, tracked = workspace.root / ".env", ["git", "ls-files", "--error-unmatch", ".env"]
    if (
        file.is_symlink()
        or not subprocess.run(tracked, cwd=file.parent, capture_output=True).returncode
    ):
        raise InputError(
            f"{file}: is a link, or git tracks it, and the server's secret must go there. Make it "
            f"a plain file outside git (git rm --cached .env), or set {AUTH_VARIABLE} yourself."
        )
    add_lines(workspace.root / ".gitignore", ["/.env"])
    file.touch(0o600)
    file.chmod(0o600)
    set_key(file, AUTH_VARIABLE, str(server.secret))
    try:
        yield
    finally:  # or it would be sent to the next server that the user names
        unset_key(file, AUTH_VARIABLE)
        if file.exists() and not file.read_bytes():
            file.unlink()


def _identify(workspace: Workspace) -> str:
    """Its path, and a token: two machines, or two containers, may use one path."""
    if not (file := workspace.private / "id").exists():
        write_whole(file, uuid.uuid4().hex[:8].encode())
    return f"{workspace.root} ({file.read_text()})"


def _check_unserved(url: str, identity: str) -> None:
    """A server that several workspaces share has one deployment of this name."""
    from prefect import get_client
    from prefect.exceptions import ObjectNotFound

    with get_client(sync_client=True) as client, suppress(ObjectNotFound):
        found = client.read_deployment_by_name(f"sdc/{NAME}")
        owner = found.parameters.get("workspace", "another workspace")
        alive = max(filter(None, (found.last_polled, found.updated)))
        if owner != identity and not found.paused and datetime.now(UTC) - alive < SILENCE:
            raise SdcError(
                f"sdc/{NAME} on {url} is served from {owner}. Stop that, or unset PREFECT_API_URL "
                "and choose a --port, to give this workspace a server of its own."
            )


def _run_flow_runs() -> None:
    from prefect.types.entrypoint import EntrypointType

    from .flow import full

    # A file path as entry point would make Prefect copy the folder, and break relative imports.
    full.serve(
        NAME,
        parameters={"workspace": os.environ[SERVED_VARIABLE]},
        limit=1,
        entrypoint_type=EntrypointType.MODULE_PATH,
        print_starting_message=False,
    )


if __name__ == "__main__":
    _run_flow_runs()
