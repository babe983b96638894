"""Fan runs out over Ray. This is the only module that imports it."""

import logging
import os
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest.mock import patch

# Ray reads some of these when it is imported.
os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
os.environ.setdefault("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # on any system: bind to loopback
os.environ.setdefault("TUNE_DISABLE_AUTO_CALLBACK_LOGGERS", "1")
os.environ.setdefault("TUNE_DISABLE_SIGINT_HANDLER", "1")

import ray
import torch
from ray import tune

from ..compute import ComputeSettings
from ..errors import InputError, SdcError
from ..shard.reader import Shards
from .loop import Site, train
from .runs import Run
from .store import RunStore

REPORT_SECONDS = 2.0
RESTARTS = 3  # of a run whose worker died

OnProgress = Callable[[int, float], None]  # a run's index, and the share of it that is done


@dataclass(frozen=True, kw_only=True)
class Job:
    """All that a worker needs."""

    runs: Sequence[Run]
    shards: str
    store: str
    scratch: Path
    compute: ComputeSettings


def run_on_ray(job: Job, on_progress: OnProgress) -> dict[str, str]:
    """Train every run into the store. Returns, by key, the errors of runs whose own code failed."""
    with _local_ray(job.compute):
        has_gpu = ray.cluster_resources().get("GPU", 0) > 0
        resources = {"cpu": 1, "gpu": 1 / job.compute.runs_per_gpu if has_gpu else 0}
        tuner = tune.Tuner(
            tune.with_resources(tune.with_parameters(_trial, job=job), resources),
            param_space={"index": tune.grid_search(range(len(job.runs)))},
            tune_config=tune.TuneConfig(reuse_actors=True),
            run_config=tune.RunConfig(
                storage_path=str(job.scratch / "tune"),
                failure_config=tune.FailureConfig(max_failures=RESTARTS),
                callbacks=[_Relay(on_progress)],
                verbose=0,
            ),
        )
        trials = list(tuner.fit())
    errors = {}
    for trial in trials:
        outcome = trial.metrics or {}
        if trial.error or outcome.get("stopped"):
            cause = outcome.get("stopped") or str(trial.error).strip().splitlines()[-1]
            raise SdcError(f"training stopped: {cause}. Run again to resume.")
        if outcome.get("failed"):
            errors[job.runs[outcome["index"]].key] = outcome["failed"]
    return errors


def _trial(config: dict[str, int], job: Job) -> None:
    index, last_report = config["index"], time.monotonic()

    def on_step(_: Run, share_done: float) -> None:
        nonlocal last_report
        if time.monotonic() - last_report >= REPORT_SECONDS:
            tune.report({"index": index, "share_done": share_done})
            last_report = time.monotonic()

    torch.set_num_threads(1)  # runs share the cores, and sums keep one order on any machine
    outcome = {}
    try:
        site = Site(
            shards=Shards(job.shards, job.scratch),
            store=RunStore(job.store),
            device=torch.device("cuda" if ray.get_gpu_ids() else "cpu"),
            checkpoint_seconds=job.compute.checkpoint_seconds,
            on_step=on_step,
        )
        train([job.runs[index]], site)
    except (OSError, MemoryError, SdcError, torch.OutOfMemoryError) as error:
        outcome["stopped"] = str(error)  # the machine's fault, not the run's
    except Exception as error:
        traceback.print_exc()
        outcome["failed"] = f"{type(error).__name__}: {error}"
    tune.report({"index": index, "share_done": 1.0, **outcome})


class _Relay(tune.Callback):
    def __init__(self, on_progress: OnProgress) -> None:
        self.on_progress = on_progress

    def on_trial_result(
        self, iteration: int, trials: Any, trial: Any, result: dict[str, Any], **info: Any
    ) -> None:
        self.on_progress(result["index"], result["share_done"])

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return tune.Callback, ()  # Tune pickles its callbacks, and a terminal cannot be


@contextmanager
def _local_ray(compute: ComputeSettings) -> Iterator[None]:
    if compute.gpus and compute.gpus > (present := torch.cuda.device_count()):
        raise InputError(
            f"params.yaml: compute.gpus: asks for {compute.gpus}, and this machine has {present}."
        )
    # Without the dashboard, Ray's API server only gathers usage statistics, and it probes cloud
    # metadata addresses even when those are off. No setting leaves it out.
    with patch("ray._private.node.Node.start_api_server"):
        ray.init(
            address="local",
            num_cpus=compute.cpus,
            num_gpus=torch.cuda.device_count() if compute.gpus is None else compute.gpus,
            object_store_memory=2**27,  # the data goes through files
            include_dashboard=False,
            logging_level=logging.WARNING,
        )
    try:
        yield
    finally:
        ray.shutdown()
