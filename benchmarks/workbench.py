"""What a researcher waits for, as ratios to an earlier release and to the plain loop.

Usage: workbench.py [REVISION [PART]...]. The revision is by default the last release. The parts are
start, epochs, default and tour. Each run has one core, so that it is one process whose CPU time
can be measured while the machine does other work.
"""

import os
import statistics
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import torch
from common import ONE_SHORT_RUN, make_shards, open_context, preset, publish, seconds, spread
from needs import LAST_RELEASE, earlier_release, sized
from plain_loop import Model, train_epoch

FEW, MANY = sized((50, 550), tiny=(1, 30))  # epochs
ROUNDS = 3


def spend(*command: str, **options: Any) -> float:
    """Give the command's CPU time."""
    before = sum(os.times()[2:4])
    subprocess.run(command, check=True, stdout=sys.stderr, **options)
    return round(sum(os.times()[2:4]) - before, 2)


def first_run(*words: str, package: Path | None = None) -> float:
    """In a new workspace. `package` is a folder that holds another release."""
    env = os.environ | ({"PYTHONPATH": str(package)} if package else {})
    with tempfile.TemporaryDirectory() as folder:
        sdc = partial(spend, sys.executable, "-m", "sdc", env=env, cwd=folder)
        sdc("init", folder)
        return sdc("run", *words, "--set=compute.cpus=1")


def start(earlier: Path) -> dict[str, Any]:
    """In units of `import torch`."""
    rounds = [
        [
            spend(sys.executable, "-c", "import torch"),
            first_run("line", ONE_SHORT_RUN, package=earlier),
            first_run("line", ONE_SHORT_RUN),
            first_run("line", ONE_SHORT_RUN, "--debug"),
        ]
        for _ in range(ROUNDS)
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
        return first_run("gaussians", train)

    found, ways = {}, {"too short to compile": False} | sized({"compiled": True}, tiny={})
    for name, compiled in ways.items():
        if compiled:
            ours(1, compiled)  # it fills the compiler's cache
        loop, short, long = [plain()], ours(FEW, compiled), ours(MANY, compiled)
        each = (long - short) / (MANY - FEW) / len(gaussians.train.seeds)
        loop = statistics.mean([*loop, plain()])
        found[name] = {"plain_ms": 1e3 * loop, "ours_ms": 1e3 * each, "ratio": loop / each}
    return found


def beside(earlier: Path, *words: str) -> dict[str, Any]:
    then, now = first_run(*words, package=earlier), first_run(*words)
    return {"earlier": then, "now": now, "ratio": now / then}


PARTS = {"start": start, "epochs": epochs, "default": beside, "tour": lambda x: beside(x, "tour")}
TINY_PARTS = {"epochs": epochs, "default": lambda x: beside(x, "line", ONE_SHORT_RUN)}

if __name__ == "__main__":
    revision, *chosen = sys.argv[1:] or [LAST_RELEASE]
    parts = sized(PARTS, tiny=TINY_PARTS)
    with earlier_release(revision) as release:
        for part in chosen or parts:
            publish(f"workbench-{part}", parts[part](release))
