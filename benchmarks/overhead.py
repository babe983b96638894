"""What a user waits for besides training, and the default run's time and memory (Linux)."""

import json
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
from common import ONE_SHORT_RUN, publish, spread
from needs import sized

from sdc.flows.new_workspace import create_workspace
from sdc.tasks.metrics.measures import score_queries
from sdc.tasks.params.presets import load_presets

REPEATS = sized(5, tiny=1)
RUN = ["run", *sized([], tiny=["line", ONE_SHORT_RUN])]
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
    driver = psutil.Popen([*SDC, *RUN], cwd=root, stdout=sys.stderr)
    while driver.poll() is None:
        with suppress(psutil.NoSuchProcess):
            family = [driver, *driver.children(recursive=True)]
            peak = max(peak, sum(process.memory_full_info().pss for process in family))
        time.sleep(1)
    if driver.returncode:
        sys.exit("sdc run failed")
    return {"seconds": round(time.perf_counter() - started), "peak_gb": round(peak / 1e9, 2)}


def sdc(root: Path, *words: str) -> dict[str, float]:
    return wall_seconds(
        partial(subprocess.run, [*SDC, *words], cwd=root, check=True, capture_output=True)
    )


def dry_run(root: Path, experiments: int) -> dict[str, float]:
    """Of experiments that have never run."""
    block = load_presets()["gaussians"].experiment
    blocks = {f"e{number}": block for number in range(experiments)}
    params = {"sources": {"gaussians": {}}, "experiments": blocks}
    create_workspace(root).params.write_text(json.dumps(params))
    return sdc(root, "run", "--dry-run")


def scoring() -> dict[str, float]:
    random = np.random.default_rng(0)
    attention = random.dirichlet(np.ones(9), size=sized(1_000_000, tiny=100))
    evidence = np.eye(9)[random.integers(9, size=len(attention))]
    return wall_seconds(partial(score_queries, attention, evidence))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        root = create_workspace(Path(folder, "default")).root
        figures = {"default run": first_run(root), "score a million rows": scoring()}
        figures |= {f"sdc {words[0]}": sdc(root, *words) for words in (RUN, ["--help"], ["list"])}
        counts = sized((6, 30, 60), tiny=(2,))
        figures |= {f"dry run of {n}": dry_run(Path(folder, str(n)), n) for n in counts}
    publish("overhead", figures)
