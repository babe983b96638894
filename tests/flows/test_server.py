import os
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import command

SERVE = """
import sys
from pathlib import Path
from sdc.flows.new_workspace import create_workspace
from sdc.flows.server import prefect_server
with prefect_server(create_workspace(Path(sys.argv[1]))) as url:
    print(url)
"""


@pytest.mark.cluster
def test_two_workspaces_start_at_once_where_prefect_has_never_run(tmp_path):
    env = {**os.environ, "PREFECT_HOME": str(tmp_path / "prefect")}
    with ThreadPoolExecutor() as pool:
        outputs = [
            *pool.map(lambda x: command(tmp_path, sys.executable, "-c", SERVE, x, env=env), "ab")
        ]
    assert len({x.split()[-1] for x in outputs}) == 2
