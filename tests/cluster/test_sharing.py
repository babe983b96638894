"""The Prefect deployment, the S3 remote, and the page that describes them."""

import os
import re
import signal

import httpx
import pytest
from dotenv import dotenv_values

from faults import assert_nothing_left, metrics, processes_in, wait_for, well_under_way
from sdc.flows.new_workspace import create_workspace
from sdc.tasks.core.fingerprint import PACKAGE
from support import TINY_PARAMS, command

pytestmark = pytest.mark.cluster


@pytest.mark.in_ci
def test_a_deployment_can_be_cancelled_and_then_gives_the_metrics_of_dvc_repro(
    root, start, unbroken
):
    server = start(root, "sdc", "serve", "--port", "0")
    url = server.wait_for(lambda: re.search(r"PREFECT_API_URL=(\S+)", server.output))[1]
    secret = dotenv_values(root / ".env")["PREFECT_API_AUTH_STRING"]
    api = httpx.Client(base_url=url, auth=tuple(secret.split(":")), trust_env=False)
    env = {**os.environ, "PREFECT_API_URL": url}
    server.wait_for(lambda: api.get("/deployments/name/sdc/full").is_success, every=0.5)
    idle = len(processes_in(root))

    created = command(root, "prefect", "deployment", "run", "sdc/full", env=env)
    flow_run = re.search(r"UUID: (\S+)", created)[1]
    server.wait_for(lambda: well_under_way(root))
    command(root, "prefect", "flow-run", "cancel", flow_run, env=env)
    wait_for(
        lambda: api.get(f"/flow_runs/{flow_run}").json()["state_type"] == "CANCELLED", every=0.5
    )
    wait_for(lambda: not server.descendants("ray") and not server.descendants("dvc"), 30, every=0.5)
    assert len(processes_in(root)) <= idle + 2  # Prefect keeps helpers for multiprocessing
    assert not (root / "runs/long").exists()

    command(root, "prefect", "deployment", "run", "sdc/full", "--watch", env=env)
    assert metrics(root) == unbroken
    assert '"variant": "SM-2"' in api.get("/artifacts/results-long/latest").json()["data"]
    server.process.send_signal(signal.SIGINT)
    server.finish(130)
    assert_nothing_left(root)


@pytest.mark.in_ci
def test_a_fresh_clone_pulls_everything_through_the_run_cache_alone(root, remote, env, services):
    (root / "params.yaml").write_text(TINY_PARAMS)
    command(root, "git", "add", ".")  # before there is a dvc.lock
    command(root, "git", "-c", "user.name=x", "-c", "user.email=x@example.org", "commit", "-m", "x")
    command(root, "sdc", "run", "--push", env=env)
    clone = root.parent / "clone"
    command(root, "git", "clone", ".", str(clone))

    wrong = {**env, "AWS_SECRET_ACCESS_KEY": "wrong-secret"}
    output = command(clone, "sdc", "run", env=wrong, status=1)
    assert f"cannot use {remote}" in output
    assert "wrong-secret" not in output

    output = command(clone, "sdc", "run", env=env)
    assert (output.count("up to date"), output.count("done in")) == (4, 1)
    assert "report\n  done in" in output  # DVC's run cache keeps no output that persists
    assert (clone / "report/index.html").read_bytes() == (root / "report/index.html").read_bytes()
    more = ("--no-pull", "--set", "experiments.tiny.train.seeds=[0,1,2]")
    assert "runs: 2 to train, 4 in the run store" in command(clone, "sdc", "run", *more, env=wrong)


@pytest.mark.usefixtures("services")
def test_the_commands_of_the_cluster_page(tmp_path, start):
    blocks = re.findall(r"```sh\n(.*?)```", (PACKAGE / "docs/cluster.md").read_text(), re.DOTALL)
    (checkout := tmp_path / "checkout").mkdir()
    (checkout / "infra").symlink_to(PACKAGE / "infra")
    author = {f"GIT_{who}_{x}": "x" for who in ("AUTHOR", "COMMITTER") for x in ("NAME", "EMAIL")}
    shell = start(checkout, "bash", "-exc", "".join(blocks), env={**os.environ, **author})
    assert shell.process.wait(timeout=900) == 0, shell.output
    assert_nothing_left(tmp_path)
    assert "runs: 10 to train, 50 in the run store" in shell.output
    assert "done in" not in shell.output.rpartition("+ sdc run")[2]
    reports = [(tmp_path / x / "report/index.html").read_bytes() for x in ("lab", "colleague")]
    assert reports[0] == reports[1]


def test_the_stack_answers_nobody_without_its_secrets(services):
    with httpx.Client(trust_env=False) as client:
        assert client.post(f"{services.env['PREFECT_API_URL']}/flows/filter").status_code == 401
        assert client.get(f"{services.env['SDC_S3_ENDPOINT']}/sdc/ready").status_code == 403
        filer = f"http://127.0.0.1:{services.ports['filer']}/buckets/sdc/ready"
        assert client.get(filer).status_code == 401


def test_on_a_shared_server_a_run_never_lands_in_another_workspace(root, env, start, tmp_path):
    other = create_workspace(tmp_path / "other").root
    secret = tuple(env["PREFECT_API_AUTH_STRING"].split(":"))
    api = httpx.Client(base_url=env["PREFECT_API_URL"], auth=secret, trust_env=False)
    first = start(root, "sdc", "serve", env=env)
    first.wait_for(lambda: api.get("/deployments/name/sdc/full").is_success, every=0.5)
    assert f"is served from {root}" in command(other, "sdc", "serve", env=env, status=1)
    first.process.send_signal(signal.SIGINT)
    first.finish(130)

    created = command(root, "prefect", "deployment", "run", "sdc/full", env=env)
    flow_run = f"/flow_runs/{re.search(r'UUID: (.{36})', created)[1]}"
    second = start(other, "sdc", "serve", env=env)
    second.wait_for(lambda: api.get(flow_run).json()["state_type"] == "FAILED", every=0.5)
    assert f"meant for {root}" in api.get(flow_run).json()["state"]["message"]
    assert not (other / "dvc.lock").exists()
