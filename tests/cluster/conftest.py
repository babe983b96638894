import os
import shutil

import pytest

from faults import PARAMS
from local_stack import Stack
from sdc.flows.new_workspace import create_workspace
from support import command


@pytest.fixture(scope="session")
def services(tmp_path_factory):
    """S3 and a Prefect server, shared by all the tests."""
    if not shutil.which("weed"):
        pytest.skip("SeaweedFS's `weed` is not on PATH")
    with Stack(tmp_path_factory.mktemp("stack")) as stack:
        stack.start_s3()
        stack.start_prefect()
        yield stack


@pytest.fixture
def env(services):
    return {**os.environ, **services.env}


@pytest.fixture(scope="session")
def unbroken(tmp_path_factory):
    """runs.parquet from a plain `dvc repro` that nothing disturbed."""
    workspace = create_workspace(tmp_path_factory.mktemp("unbroken"))
    workspace.params.write_text(PARAMS)
    command(workspace.root, "dvc", "repro", "score@long")
    return (workspace.results("long") / "runs.parquet").read_bytes()


@pytest.fixture
def root(workspace):
    workspace.params.write_text(PARAMS)
    return workspace.root


@pytest.fixture
def remote(root, env, request):
    """Gives the workspace a remote of its own."""
    url = f"s3://sdc/{request.node.originalname}"
    command(root, "sdc", "remote", url, "--endpoint", env["SDC_S3_ENDPOINT"])
    return url
