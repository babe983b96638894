import os
import re
import signal
import sys
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from dotenv import dotenv_values

from sdc.flows.deployment import _shared_with_the_user
from sdc.flows.new_workspace import create_workspace
from sdc.tasks.core.errors import InputError
from support import command, edit

SERVE = """
import sys
from pathlib import Path
from sdc.flows.new_workspace import create_workspace
from sdc.flows.server import prefect_server
with prefect_server(create_workspace(Path(sys.argv[1]))) as server:
    print(server.url)
"""


@pytest.mark.cluster
def test_two_workspaces_start_at_once_where_prefect_has_never_run(tmp_path):
    env = {**os.environ, "PREFECT_HOME": str(tmp_path / "prefect")}
    with ThreadPoolExecutor() as pool:
        outputs = [
            *pool.map(lambda x: command(tmp_path, sys.executable, "-c", SERVE, x, env=env), "ab")
        ]
    assert len({x.split()[-1] for x in outputs}) == 2


def test_a_served_workspace_answers_only_its_own_user(workspace, start, tmp_path):
    root, other = workspace.root, create_workspace(tmp_path / "other")
    (root / ".env").write_text("MINE=1\n")
    servers = [start(x, "sdc", "serve", "--port", "0") for x in (root, other.root)]
    urls = [x.wait_for(lambda x=x: re.search(r"API_URL=(\S+)", x.output))[1] for x in servers]
    secret = dotenv_values(root / ".env")["PREFECT_API_AUTH_STRING"]
    own, others = (httpx.Client(base_url=url, trust_env=False) for url in urls)
    auth, named = tuple(secret.split(":")), "/deployments/name/sdc/full"
    found = servers[0].wait_for(lambda: own.get(named, auth=auth).json().get("id"), every=0.5)

    assert own.post(f"/deployments/{found}/create_flow_run", json={}).status_code == 401
    assert others.get(named, auth=auth).status_code == 401
    page = {"Origin": "https://example.test", "Access-Control-Request-Method": "POST"}
    assert "access-control-allow-origin" not in own.options(named, headers=page).headers
    assert (root / ".env").stat().st_mode & 0o777 == 0o600
    assert ".env" not in command(root, "git", "status", "--short", "--untracked-files").split()
    assert "being served already" in command(root, "sdc", "serve", "--port", "0", status=1)

    env = {**os.environ, "PREFECT_API_URL": urls[0]}
    assert "refuses this workspace" in command(other.root, "sdc", "run", env=env, status=1)
    # Its override stops it at once, with a message that shows where it ran.
    edit(workspace.params, "  digits:\n", "  only-here:\n")
    overrides = 'overrides=["experiments.only-here.train.epochs=0"]'
    run = ["prefect", "deployment", "run", "sdc/full", "-p", overrides]
    flow_run = "/flow_runs/" + re.search(r"UUID: (\S+)", command(root, *run, env=env))[1]
    servers[0].wait_for(lambda: own.get(flow_run, auth=auth).json()["state_type"] == "FAILED", 0.5)
    assert "greater than or equal to 1" in own.get(flow_run, auth=auth).json()["state"]["message"]
    assert not other.log.exists()

    for server in servers:
        server.process.send_signal(signal.SIGINT)
        assert server.process.wait(timeout=60) == 130
    assert ((root / ".env").read_text(), (other.root / ".env").exists()) == ("MINE=1\n", False)
    logs = [servers[0].output, *(file.read_text() for file in root.glob(".sdc/*.log"))]
    assert not any(auth[1] in log for log in logs)


def test_the_secret_never_goes_in_a_file_that_git_tracks(workspace):
    (workspace.root / ".env").write_text("MINE=1\n")
    command(workspace.root, "git", "add", "--force", ".env")
    with pytest.raises(InputError, match="git tracks it"), _shared_with_the_user(workspace, None):
        pass
    assert (workspace.root / ".env").read_text() == "MINE=1\n"
