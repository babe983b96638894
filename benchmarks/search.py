"""The cost of the `gaussians-paper` search: by our trainer, a plain loop, and its products alone.

Each side has its own process, so the plain loop runs as it would for a researcher. They take turns,
a few epochs at a time, so a busy machine slows all of them alike.
"""

import os
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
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
from plain_loop import Model, train_epoch
from torch.utils._python_dispatch import TorchDispatchMode

from sdc.tasks.core.process import prepare_process
from sdc.tasks.training.loop import Trainer, open_learner
from sdc.tasks.training.plan import plan_runs

ROUNDS, EPOCHS_PER_ROUND = 7, 3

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

SEARCH = preset("gaussians-paper")
SEEDS = len(SEARCH.train.seeds)
Epoch = Callable[[], object]  # takes every seed of a variant through one epoch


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
    return open_trainer(root, variant).train_epoch


@cache
def floor(root: Path, variant: str) -> Epoch:
    trainer = open_trainer(root, variant, compile=False, seeds=[0])
    step = next(trainer.feed.batches([0], epoch=0))
    trainer.train_step(step)
    with Products() as products:
        trainer.train_step(step)
    replay = products.seen * trainer.feed.steps * SEEDS
    return lambda: [torch.bmm(left, right, out=out) for left, right, out in replay]


def open_trainer(root: Path, variant: str, **changes: Any) -> Trainer:
    prepare_process()
    experiment = preset(SEARCH.name, variants=[variant], **changes)
    context = open_context(root, experiment)
    runs = runs_for(experiment, context)
    return Trainer([open_learner(x, context) for x in runs if x.shape == runs[0].shape], context)


class Products(TorchDispatchMode):
    """Notes the operands and the result of every matrix product."""

    def __init__(self) -> None:
        super().__init__()
        self.seen = []

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        if func is torch.ops.aten.bmm.default:
            self.seen.append((*args, result))
        return result


def time_epochs(side: Callable[..., Epoch], root: Path, variant: str, epochs: int) -> float:
    epoch = side(root, variant)
    return seconds(lambda: [epoch() for _ in range(epochs)])


def measure(root: Path) -> dict[str, Any]:
    with ExitStack() as stack:
        pools = {side: stack.enter_context(fresh_processes(1)) for side in (plain, ours, floor)}

        def one_round(epochs: int) -> dict[tuple[str, str], float]:
            return {
                (side.__name__, variant): pool.submit(
                    time_epochs, side, root, variant, epochs
                ).result()
                / (epochs * SEEDS)
                for variant in RUN_EPOCHS
                for side, pool in pools.items()
            }

        first = one_round(epochs=1)
        rounds = [one_round(EPOCHS_PER_ROUND) for _ in range(ROUNDS)]

    # Each λ of ER is compiled on its own.
    shapes = {run.shape: run.variant for run in plan_runs(SEARCH, "any")}
    compiling = sum(first["ours", variant] * SEEDS for variant in shapes.values())

    def whole_grid(costs: dict[tuple[str, str], float], side: str) -> float:
        training = sum(costs[side, variant] * epochs for variant, epochs in RUN_EPOCHS.items())
        return training + compiling * (side == "ours")

    return {
        "ms_per_run_epoch": {
            variant: {
                side.__name__: spread([1000 * x[side.__name__, variant] for x in rounds])["median"]
                for side in pools
            }
            for variant in RUN_EPOCHS
        },
        "compiling_seconds": round(compiling),
        "grid_seconds": {
            side.__name__: spread([whole_grid(x, side.__name__) for x in rounds]) for side in pools
        },
        "plain_over_ours": spread([whole_grid(x, "plain") / whole_grid(x, "ours") for x in rounds]),
        "ours_over_floor": spread([whole_grid(x, "ours") / whole_grid(x, "floor") for x in rounds]),
    }


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.environ["TORCHINDUCTOR_CACHE_DIR"] = f"{folder}/compiled"  # as on a first run
        make_shards(Path(folder), SEARCH)
        publish("search", measure(Path(folder)))
