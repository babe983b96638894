"""Every script in benchmarks/ runs at a tiny size, so that none goes stale."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

BENCHMARKS = Path(__file__).parents[1] / "benchmarks"
SCRIPTS = sorted(x.name for x in BENCHMARKS.glob("*.py") if '"__main__"' in x.read_text())
HELPERS = {"common.py", "needs.py", "plain_loop.py"}
SKIPPED = 77


def test_every_file_is_run_or_is_a_known_helper():
    assert {x.name for x in BENCHMARKS.glob("*.py")} - {*SCRIPTS} == HELPERS


@pytest.mark.cluster
@pytest.mark.parametrize("script", SCRIPTS)
def test_a_benchmark_runs_at_a_tiny_size(tmp_path, script):
    env = os.environ | {"SDC_BENCH_TINY": "1", "HF_HUB_OFFLINE": "1"}
    command = [sys.executable, BENCHMARKS / script]
    ran = subprocess.run(
        command, cwd=tmp_path, env=env, capture_output=True, text=True, timeout=300
    )
    if ran.returncode == SKIPPED:
        pytest.skip(ran.stderr.splitlines()[-1])
    assert ran.returncode == 0, ran.stderr[-3000:]
    published = [json.loads(x.read_text()) for x in tmp_path.glob("results/*.json")]
    assert any(isinstance(x, dict) and {*x} > {"device", "torch"} for x in published)
