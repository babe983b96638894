"""Peak memory of sharding and of training a captioner, as the images grow fourfold (Linux)."""

import tempfile
from pathlib import Path

from common import (
    fresh_processes,
    memory_mb,
    open_context,
    preset,
    publish,
    run_stage,
    runs_for,
)
from needs import sized

from sdc.tasks.core.settings import Experiment
from sdc.tasks.core.workspace import Stage, Workspace
from sdc.tasks.datasets.coco.annotations import read_corpus
from sdc.tasks.datasets.entries import Files
from sdc.tasks.datasets.sources.captioned_scenes import write_captioned_scenes
from sdc.tasks.training.loop import train

IMAGES = sized((4000, 16000), tiny=(40,))  # even the fewer fill the reader's cache of shards
# An early layer gives an image as many features as ResNet-18's last, at a small part of the cost.
DATA = {"path": "own", "weights": "random", "image_size": 80, "stride": 4, "train": None}


def annotations(root: Path, _: Experiment) -> dict[str, int]:
    before = memory_mb("VmRSS")
    read_corpus(Files(root / "own"), ["*.json"])
    return {"annotations_mb": round(memory_mb("VmHWM") - before)}


def sharding(root: Path, experiment: Experiment) -> dict[str, int]:
    run_stage(root, experiment, Stage("shard", experiment.name))
    size = sum(file.stat().st_size for file in Workspace(root).shards(experiment.name).iterdir())
    return {"shards_mb": round(size / 1e6), "sharding_peak_mb": round(memory_mb("VmHWM"))}


def training(root: Path, experiment: Experiment) -> dict[str, int]:
    context = open_context(root, experiment)
    train(runs_for(experiment, context), context)
    return {"training_peak_mb": round(memory_mb("VmHWM"))}


def measure(images: int) -> dict[str, int]:
    small = {"state_width": 32, "attention_width": 8}
    experiment, figures = preset("coco", DATA, variants=["SM"], seeds=[0], epochs=1, **small), {}
    with tempfile.TemporaryDirectory() as folder:
        (own := Path(folder) / "own").mkdir()
        write_captioned_scenes(own, {"train": images, "val": sized(100, tiny=20)})
        for stage in (annotations, sharding, training):
            with fresh_processes(1) as fresh:
                figures |= fresh.submit(stage, Path(folder), experiment).result()
    return figures


if __name__ == "__main__":
    publish("caption_memory", {f"{images}_images": measure(images) for images in IMAGES})
