"""`sdc serve`: register the deployment sdc/full, and run its flow runs in this workspace."""

import sys

from ..tasks.errors import SdcError
from ..tasks.workspace import Workspace
from .guard import guarded
from .server import prefect_server
from .terminal import Terminal

NAME = "full"


def serve(workspace: Workspace, port: int) -> None:
    workspace.private.mkdir(exist_ok=True)
    with prefect_server(workspace, port, dashboard=True) as url:
        Terminal().say(
            f"Serving sdc/{NAME} for {workspace.root}. Ctrl-C stops it. In another terminal:\n"
            f"  export PREFECT_API_URL={url}\n"
            f"  prefect deployment run sdc/{NAME} --watch"
        )
        # Under a guard, so that no flow run outlives this process.
        command = [sys.executable, "-P", "-m", __name__]
        with guarded(command, workspace.root, {"PREFECT_API_URL": url}, output=None) as runner:
            if runner.wait():
                raise SdcError("the deployment's runner stopped; its last words are above.")


def _run_flow_runs() -> None:
    from prefect.types.entrypoint import EntrypointType

    from .flow import full

    # A file path as entry point would make Prefect copy the folder, and break relative imports.
    full.serve(
        NAME, limit=1, entrypoint_type=EntrypointType.MODULE_PATH, print_starting_message=False
    )


if __name__ == "__main__":
    _run_flow_runs()
