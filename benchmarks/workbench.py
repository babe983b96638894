"""What a researcher waits for, as ratios to an earlier release and to the plain loop.

Usage: workbench.py REVISION [PART]... The parts are start, epochs, default and tour. All but
epochs need an idle machine.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple

import psutil
import torch
from common import make_shards, open_context, preset, publish, seconds, spread
from plain_loop import Model, train_epoch

CHECKOUT = Path(__file__).parents[1]
SMALL = "--set=experiments.line.train={variants: [SM-0], seeds: [0], epochs: 3, lr: [0.003]}"
FEW, MANY = 50, 550  # epochs


class Spent(NamedTuple):
    clock: float
    cpu: float


def spend(*command: str, **options: Any) -> Spent:
    def now() -> Spent:
        used = psutil.cpu_times()
        return Spent(time.perf_counter(), used.user + used.nice + used.system)

    before = now()
    subprocess.run(command, check=True, stdout=sys.stderr, **options)
    return Spent(*(round(x - y, 2) for x, y in zip(now(), before, strict=True)))


def first_run(*words: str, package: Path | None = None) -> Spent:
    """In a new workspace. `package` is a folder that holds another release."""
    env = os.environ | ({"PYTHONPATH": str(package)} if package else {})
    with tempfile.TemporaryDirectory() as folder:
        spend(sys.executable, "-m", "sdc", "init", folder, env=env, cwd=folder)
        return spend(sys.executable, "-m", "sdc", "run", *words, env=env, cwd=folder)


def start(earlier: Path) -> dict[str, Any]:
    """In units of `import torch`."""
    rounds = [
        [
            spend(sys.executable, "-c", "import torch").cpu,
            first_run("line", SMALL, package=earlier).cpu,
            first_run("line", SMALL).cpu,
            first_run("line", SMALL, "--debug").cpu,
        ]
        for _ in range(3)
    ]
    unit = statistics.median(x[0] for x in rounds)
    names = enumerate(("earlier", "now", "--debug"), start=1)
    return {"unit": unit} | {name: spread([x[n] / unit for x in rounds]) for n, name in names}


def epochs(_: Path) -> dict[str, Any]:
    """The plain loop's steps, over what more epochs add to a whole `sdc run` of five seeds."""
    with tempfile.TemporaryDirectory() as folder:
        make_shards(Path(folder), gaussians := preset("gaussians"))
        table = open_context(Path(folder), gaussians).shards.columns("train")
        segments, label = (torch.tensor(table[name]) for name in ("segments", "label"))
    optimiser = torch.optim.Adam((model := Model("SM", 0)).parameters())

    def plain() -> float:
        arguments = model, optimiser, segments, label, gaussians.train.batch_size
        return seconds(lambda: [train_epoch(*arguments) for _ in range(100)]) / 100

    def ours(count: int, compiled: bool) -> float:
        settings = f"variants: SM-0, epochs: {count}, compile: {compiled}"
        train = f"--set=experiments.gaussians.train={{{settings}}}"
        before = os.times()
        first_run("gaussians", train, "--set=compute.cpus=1")
        return sum(os.times()[2:4]) - sum(before[2:4])  # our children's CPU time

    ours(1, compiled=True)  # it fills the compiler's cache
    found = {}
    for name, compiled in {"compiled": True, "too short to compile": False}.items():
        loop, short, long = [plain()], ours(FEW, compiled), ours(MANY, compiled)
        each = (long - short) / (MANY - FEW) / len(gaussians.train.seeds)
        loop = statistics.mean([*loop, plain()])
        found[name] = {"plain_ms": 1e3 * loop, "ours_ms": 1e3 * each, "ratio": loop / each}
    return found


def beside(earlier: Path, *words: str) -> dict[str, Any]:
    then, now = first_run(*words, package=earlier), first_run(*words)
    return {"earlier": then._asdict(), "now": now._asdict(), "ratio": now.clock / then.clock}


PARTS = {"start": start, "epochs": epochs, "default": beside, "tour": lambda x: beside(x, "tour")}

if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as release:
        git = ["git", "archive", "--prefix=sdc/", f"--output={release}/sdc.tar", sys.argv[1]]
        spend(*git, cwd=CHECKOUT)
        spend("tar", "xf", "sdc.tar", cwd=release)
        for part in sys.argv[2:] or PARTS:
            publish(f"workbench-{part}", PARTS[part](Path(release)))
