"""What a user waits for besides training, and the default run's time and memory (Linux)."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np
import psutil
from common import publish, spread

from sdc.flows.new_workspace import create_workspace
from sdc.tasks.metrics.measures import score_queries

REPEATS = 5
SDC = [sys.executable, "-m", "sdc"]


def wall_seconds(work: Callable[[], object]) -> dict[str, float]:
    times = []
    for _ in range(REPEATS):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return spread(times)


def first_run(root: Path) -> dict[str, float]:
    """Memory is summed over all its processes, with each shared page counted once (PSS)."""
    started, peak = time.perf_counter(), 0
    driver = psutil.Popen([*SDC, "run"], cwd=root, stdout=sys.stderr)
    while driver.poll() is None:
        with suppress(psutil.NoSuchProcess):
            family = [driver, *driver.children(recursive=True)]
            peak = max(peak, sum(process.memory_full_info().pss for process in family))
        time.sleep(1)
    if driver.returncode:
        sys.exit("sdc run failed")
    return {"seconds": round(time.perf_counter() - started), "peak_gb": round(peak / 1e9, 2)}


def scoring() -> dict[str, float]:
    random = np.random.default_rng(0)
    attention = random.dirichlet(np.ones(9), size=1_000_000)
    evidence = np.eye(9)[random.integers(9, size=len(attention))]
    return wall_seconds(partial(score_queries, attention, evidence))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        root = create_workspace(Path(folder)).root
        figures = {"default run": first_run(root), "score a million rows": scoring()}
        for word in ("run", "--help", "list"):
            call = partial(subprocess.run, [*SDC, word], cwd=root, check=True, capture_output=True)
            figures[f"sdc {word}"] = wall_seconds(call)
    publish("overhead", figures)
