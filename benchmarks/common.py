"""What the benchmarks share: a preset's data without the pipeline, and how figures are given."""

import json
import multiprocessing
import os
import statistics
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import torch
from needs import sized
from torch import Tensor

from sdc.tasks.core.compute import ComputeSettings
from sdc.tasks.core.device import best_device
from sdc.tasks.core.display import Silent
from sdc.tasks.core.process import prepare_process
from sdc.tasks.core.settings import Experiment
from sdc.tasks.core.storage import LocalFolder
from sdc.tasks.core.workspace import Stage, Workspace
from sdc.tasks.datasets.shards import open_cases
from sdc.tasks.datasets.sources import SourceSettings
from sdc.tasks.params.presets import load_presets
from sdc.tasks.params.schema import Params, parse_params, source_at
from sdc.tasks.stages.capacity import local_machine
from sdc.tasks.stages.pipeline import make_output
from sdc.tasks.stored.origin import Origins
from sdc.tasks.training.loop import TrainingContext
from sdc.tasks.training.plan import place_runs, plan_runs
from sdc.tasks.training.runs import Run
from sdc.tasks.training.store import RunStore

RESULTS = sized(Path(__file__).parent, tiny=Path.cwd()) / "results"
DEVICE = best_device()
ONE_SHORT_RUN = "--set=experiments.line.train={variants: SM-0, seeds: [0], epochs: 3, lr: 0.003}"


def preset(name: str, data: dict[str, Any] | None = None, **train: Any) -> Experiment:
    block = load_presets()[name].experiment
    block = {
        **block,
        "data": {**block["data"], **(data or {})},
        "train": {**block["train"], **train},
    }
    return parse_params({"sources": {}, "experiments": {name: block}}).experiments[name]


def run_stage(root: Path, experiment: Experiment, stage: Stage, cpus: int = 1) -> None:
    source = source_at(experiment.data.path)
    params = Params(
        sources={source: SourceSettings()} if source else {},
        experiments={experiment.name: experiment},
        compute=ComputeSettings(cpus=cpus),
    )
    make_output(Origins(Workspace(root), params), stage, Silent())


def make_shards(root: Path, experiment: Experiment) -> None:
    if source := source_at(experiment.data.path):
        run_stage(root, experiment, Stage("download", source))
    run_stage(root, experiment, Stage("shard", experiment.name))


def open_context(root: Path, experiment: Experiment) -> TrainingContext:
    torch.set_num_threads(1)
    folder = Workspace(root).shards(experiment.name)
    [shards] = open_cases(folder, experiment, root / "scratch").values()
    return TrainingContext(
        shards=shards, store=RunStore(LocalFolder(root / "store")), device=DEVICE
    )


def runs_for(experiment: Experiment, context: TrainingContext) -> list[Run]:
    runs = plan_runs(experiment, context.shards.digest)
    return place_runs(runs, context.shards, local_machine(ComputeSettings()))


def fresh_processes(count: int | None) -> ProcessPoolExecutor:
    return ProcessPoolExecutor(count, multiprocessing.get_context("spawn"))


def seconds(work: Callable[[], object]) -> float:
    """CPU time, a compiler's included. On a GPU, time by the clock."""

    def now() -> float:
        if DEVICE.type == "cuda":
            torch.cuda.synchronize()
            return time.perf_counter()
        return time.process_time() + sum(os.times()[2:4])

    started = now()
    work()
    return now() - started


def both_ways(forward: Callable[[], Tensor], leaves: Sequence[Tensor]) -> list[Tensor]:
    """The output, and then its gradients."""
    output = forward()
    return [output, *torch.autograd.grad(output.square().sum(), leaves)]


def race(
    ours: Callable[[], Tensor], direct: Callable[[], Tensor], leaves: Sequence[Tensor]
) -> dict[str, Any]:
    """Check that outputs and gradients agree, then time five rounds of each in turn."""
    prepare_process()
    torch.set_num_threads(1)
    torch.testing.assert_close(
        both_ways(ours, leaves), both_ways(direct, leaves), atol=1e-4, rtol=1e-3
    )
    ways = [partial(both_ways, x, leaves) for x in (ours, direct)]
    rounds = [[*map(seconds, ways)] for _ in range(sized(5, tiny=1))]
    return {
        "ours_ms": spread([1e3 * fast for fast, _ in rounds]),
        "direct_ms": spread([1e3 * slow for _, slow in rounds]),
        "direct_over_ours": spread([slow / fast for fast, slow in rounds]),
    }


def memory_mb(field: str) -> float:
    status = Path("/proc/self/status").read_text()
    return int(status.partition(f"{field}:")[2].split()[0]) * 1024 / 1e6


def spread(values: Sequence[float]) -> dict[str, float]:
    figures = {"median": statistics.median(values), "least": min(values), "most": max(values)}
    return {name: round(value, 3) for name, value in figures.items()}


def publish(name: str, figures: dict[str, Any]) -> None:
    device = torch.cuda.get_device_name() if DEVICE.type == "cuda" else "cpu"
    text = json.dumps({"device": device, "torch": torch.__version__, **figures}, indent=2)
    RESULTS.mkdir(exist_ok=True)
    (RESULTS / f"{name}.json").write_text(text + "\n")
    print(text)
