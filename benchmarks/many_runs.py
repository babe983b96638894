"""What the driver spends on a search of very many tiny runs (Linux).

Usage: many_runs.py [RUNS]... Each size has a process of its own, which runs the train stage over a
pool of two workers, and then over Ray Tune. The workers' own time is not counted.
"""

import sys
import tempfile
import time
from pathlib import Path
from unittest.mock import patch

from common import fresh_processes, make_shards, memory_mb, preset, publish, run_stage
from needs import sized

from sdc.tasks.core.workspace import Stage

SEEDS = 10


def measure(runs: int, on_ray: bool) -> dict[str, float]:
    search = {"seeds": [*range(SEEDS)], "lr": [1e-5 * (1 + n) for n in range(runs // SEEDS)]}
    data = {"train": 10, "validation": 10, "test": 10}
    experiment = preset("line", data, variants="SM-0", epochs=1, **search)
    with tempfile.TemporaryDirectory() as folder:
        make_shards(Path(folder), experiment)
        with patch("sdc.tasks.stages.train.needs_ray", lambda _: on_ray):
            clock, cpu = time.perf_counter(), time.process_time()
            run_stage(Path(folder), experiment, Stage("train", "line"), cpus=2)
    spent = {"clock": time.perf_counter() - clock, "driver": time.process_time() - cpu}
    return {name: round(x) for name, x in (spent | {"peak_mb": memory_mb("VmHWM")}).items()}


if __name__ == "__main__":
    figures = {}
    for runs in map(int, sys.argv[1:] or sized((1000, 10_000), tiny=(10,))):
        for on_ray in sized((False, True), tiny=(False,)):
            with fresh_processes(1) as pool:
                name = f"{runs} runs, {'Ray' if on_ray else 'processes'}"
                figures[name] = pool.submit(measure, runs, on_ray).result()
                print(name, figures[name], file=sys.stderr)
    publish("many_runs", figures)
