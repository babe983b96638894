"""The time that shared backgrounds need to reach the accuracy at which independent mosaics end.

Usage: backgrounds.py CIFAR10_FOLDER. Every run has its own whole cosine schedule, and is judged
by its last validation accuracy. The shared runs get longer until their mean is as good.
"""

import sys
import tempfile
from functools import partial
from pathlib import Path
from statistics import mean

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
from needs import need_sample, sized

from sdc.tasks.training.loop import train

SEEDS = sized((0, 1, 2), tiny=(0,))
INDEPENDENT_EPOCHS = sized(8, tiny=1)
SHARED_EPOCHS = sized((5, 6, 7, 8, 10, 13, 16, 24), tiny=(1,))
SIZES = sized({}, tiny={"train": 20, "validation": 10, "test": 10})


def train_one(root: Path, changes: dict[str, int], seed: int) -> tuple[float, float]:
    experiment = preset("cifar", variants=["SM-4"], seeds=[seed], **changes)
    context = open_context(root, experiment)
    runs, records = runs_for(experiment, context), []
    cost = seconds(lambda: records.extend(train(runs, context)))
    return cost, records[0].curve[-1]["validation_accuracy"]


def train_seeds(root: Path, **changes: int) -> dict:
    with fresh_processes(1 if DEVICE.type == "cuda" else None) as pool:
        results = list(pool.map(partial(train_one, root, changes), SEEDS))
    costs, accuracies = zip(*results, strict=True)
    print(changes, results, file=sys.stderr)
    return {**changes, "seconds": costs, "accuracy": accuracies}


def measure(root: Path) -> dict:
    independent = train_seeds(root, epochs=INDEPENDENT_EPOCHS, shared_backgrounds=0)
    shared, ratio = [], None
    for epochs in SHARED_EPOCHS:
        shared.append(train_seeds(root, epochs=epochs))
        if mean(shared[-1]["accuracy"]) >= mean(independent["accuracy"]):
            pairs = zip(independent["seconds"], shared[-1]["seconds"], strict=True)
            ratio = spread([slow / fast for slow, fast in pairs])
            break
    return {"independent": independent, "shared": shared, "independent_over_shared": ratio}


if __name__ == "__main__":
    data = {"path": str(need_sample("cifar10")), **SIZES}
    with tempfile.TemporaryDirectory() as folder:
        make_shards(Path(folder), preset("cifar", data))
        publish("backgrounds", measure(Path(folder)))
