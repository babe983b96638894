"""The cost of the `gaussians-paper` search: by our trainer, the last release, and a plain loop.

Each side has its own process, so the plain loop runs as it would for a researcher. They take turns,
a few epochs at a time, so a busy machine slows all of them alike.
"""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import torch
from common import (
    DEVICE,
    fresh_processes,
    make_shards,
    open_context,
    preset,
    publish,
    runs_for,
    seconds,
    spread,
)
from needs import earlier_release, sized
from plain_loop import Model, train_epoch

from sdc.tasks.core.process import prepare_process
from sdc.tasks.training.loop import Trainer, open_learner
from sdc.tasks.training.plan import plan_runs

ROUNDS, EPOCHS_PER_ROUND = sized((7, 2), tiny=(1, 1))

# The mix of work: how many epochs each variant's runs took in all, in a run of the preset.
RUN_EPOCHS = {
    "SM-0": 12500,
    "ER-0": 37500,
    "SpMax-0": 12500,
    "SSM-0": 12500,
    "HA-0": 12500,
    "SM-2": 2114,
    "ER-2": 6856,
    "SpMax-2": 2845,
    "SSM-2": 4904,
    "HA-2": 12500,
}
VARIANTS = sized([*RUN_EPOCHS], tiny=["SM-0"])
CHANGES = sized({}, tiny={"compile": False})

SEARCH = preset("gaussians-paper")
SEEDS = len(SEARCH.train.seeds)
Epoch = Callable[[], object]  # takes every seed of a variant through one epoch
Timer = Callable[[str, int], float]  # a variant and a number of epochs -> seconds


@cache
def plain(root: Path, variant: str) -> Epoch:
    table = open_context(root, SEARCH).shards.columns("train")
    segments, label = (torch.tensor(table[name], device=DEVICE) for name in ("segments", "label"))
    method, layer = variant.split("-")
    model = Model(method, int(layer), SEARCH.train.entropy_weight[0]).to(DEVICE)
    optimiser = torch.optim.Adam(model.parameters(), lr=SEARCH.train.lr[0])
    arguments = (model, optimiser, segments, label, SEARCH.train.batch_size)
    return lambda: [train_epoch(*arguments) for _ in range(SEEDS)]


@cache
def ours(root: Path, variant: str) -> Epoch:
    prepare_process()
    experiment = preset(SEARCH.name, variants=[variant], **CHANGES)
    context = open_context(root, experiment)
    runs = runs_for(experiment, context)
    stack = [open_learner(x, context) for x in runs if x.shape == runs[0].shape]
    return Trainer(stack, context).train_epoch


def time_epochs(side: Callable[..., Epoch], root: Path, variant: str, epochs: int) -> float:
    epoch = side(root, variant)
    return seconds(lambda: [epoch() for _ in range(epochs)])


@contextmanager
def in_a_process(side: Callable[..., Epoch], root: Path) -> Iterator[Timer]:
    with fresh_processes(1) as pool:
        yield lambda *asked: pool.submit(time_epochs, side, root, *asked).result()


@contextmanager
def the_release(root: Path) -> Iterator[Timer]:
    """Its own copy of this script does the timing, with its own shards and compiler's cache."""
    program = f"""
import functools, pathlib, sys, search
search.open_trainer = functools.partial(search.open_trainer, **{CHANGES})
search.make_shards(root := pathlib.Path.cwd(), search.SEARCH)
for variant, epochs in map(str.split, sys.stdin):
    print(search.time_epochs(search.ours, root, variant, int(epochs)), flush=True)
"""
    root.mkdir()
    with earlier_release() as release:
        path = os.pathsep.join([str(release), str(release / "sdc/benchmarks")])
        env = os.environ | {"PYTHONPATH": path, "TORCHINDUCTOR_CACHE_DIR": str(root / "compiled")}
        pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with subprocess.Popen([sys.executable, "-c", program], cwd=root, env=env, **pipes) as side:

            def timer(variant: str, epochs: int) -> float:
                print(variant, epochs, file=side.stdin, flush=True)
                return float(side.stdout.readline())

            yield timer


def measure(sides: dict[str, Timer]) -> dict[str, Any]:
    def one_round(epochs: int) -> dict[tuple[str, str], float]:
        return {
            (side, variant): timer(variant, epochs) / (epochs * SEEDS)
            for variant in VARIANTS
            for side, timer in sides.items()
        }

    first = one_round(epochs=1)
    rounds = [one_round(EPOCHS_PER_ROUND) for _ in range(ROUNDS)]
    # Each λ of ER is compiled on its own.
    shapes = {x.shape: x.variant for x in plan_runs(SEARCH, "any") if x.variant in VARIANTS}
    compiling = {
        side: sum(first[side, x] * SEEDS for x in shapes.values()) * (side != "plain")
        for side in sides
    }

    def whole(costs: dict[tuple[str, str], float], side: str) -> float:
        return compiling[side] + sum(costs[side, x] * RUN_EPOCHS[x] for x in VARIANTS)

    def over_rounds(figure: Callable[..., float]) -> dict[str, dict[str, float]]:
        return {side: spread([figure(x, side) for x in rounds]) for side in sides}

    def milliseconds(variant: str, side: str) -> float:
        return spread([1000 * x[side, variant] for x in rounds])["median"]

    return {
        "ms_per_run_epoch": {x: {side: milliseconds(x, side) for side in sides} for x in VARIANTS},
        "compiling_seconds": {side: round(x) for side, x in compiling.items()},
        "grid_seconds": over_rounds(whole),
        "times_faster_than_plain": over_rounds(lambda x, side: whole(x, "plain") / whole(x, side)),
    }


if __name__ == "__main__":
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        os.environ["TORCHINDUCTOR_CACHE_DIR"] = str(folder / "compiled")  # as on a first run
        make_shards(folder, SEARCH)
        opened = {x.__name__: in_a_process(x, folder) for x in (plain, ours)}
        opened["release"] = the_release(folder / "release")
        publish("search", measure({side: stack.enter_context(x) for side, x in opened.items()}))
