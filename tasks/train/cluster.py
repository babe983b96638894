"""Fan a job out over Ray: Tune packs stacks of runs, and Train takes runs with several workers.

This is the only module that imports Ray.
"""

import logging
import os
import shutil
import socket
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from multiprocessing.pool import AsyncResult, ThreadPool
from pathlib import Path
from typing import Any
from unittest.mock import patch

# Ray reads some of these when it is imported.
os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
os.environ.setdefault("RAY_ENABLE_AUTO_CONNECT", "0")
os.environ.setdefault("RAY_AIR_NEW_OUTPUT", "0")  # the new output ignores verbose=0
os.environ.setdefault("RAY_TRAIN_HEALTH_CHECK_INTERVAL_S", "0.5")
os.environ.setdefault("TUNE_DISABLE_AUTO_CALLBACK_LOGGERS", "1")

import ray
import ray.train
import torch
from ray import tune
from ray._private import ray_constants
from ray._raylet import GcsClient  # pyright: ignore[reportAttributeAccessIssue]
from ray.core.generated import autoscaler_pb2
from ray.exceptions import RayError
from ray.train.torch import TorchTrainer, get_device
from ray.util.placement_group import placement_group, remove_placement_group
from ray.util.queue import Empty, Queue
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from ..compute import ComputeSettings
from ..display import Display
from ..errors import InputError, SdcError
from ..studies import BUILT_IN, STUDIES
from ..workspace import PACKAGE
from .capacity import Request, choices, cut_stacks
from .runs import Run
from .team import Team
from .worker import Job, Message, Worker

RESTARTS = 3  # of a run whose worker died
PATIENCE_SECONDS = 30  # for lost nodes to come back


def run_on_ray(job: Job, scratch: Path, display: Display) -> dict[str, str]:
    """Train every run into the store. Returns, by key, the errors of runs whose own code failed."""
    if job.compute.address:
        _join_cluster(job.compute.address, scratch)
    else:
        _start_local_ray(job.compute)
    errors = _Driver(job, _settle_request(job.compute, display), scratch).run(display)
    ray.shutdown()  # after an error, threads may still be inside Ray, and it stops at exit
    return errors


class _Driver:
    """Ray's libraries block, so they run in threads while this one listens to the workers."""

    def __init__(self, job: Job, request: Request, scratch: Path) -> None:
        self.job, self.request, self.scratch = job, request, scratch
        self.worker_scratch = None if job.compute.address else scratch
        self.slots = job.compute.parallel_runs or request.slots(_live_nodes()) // request.workers
        self.stacks = cut_stacks(job.groups, request, self.slots)
        self.ended: set[str] = set()
        here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
        self.mailbox = Queue(actor_options={"num_cpus": 0, "scheduling_strategy": here})

    def run(self, display: Display) -> dict[str, str]:
        count, shares_done, errors = sum(map(len, self.stacks)), {}, {}
        display.progress(f"{count} runs", 0, count)
        for message in self._listen(self._launch()):
            if message.stopped:
                raise _stop(message.stopped)
            if message.failed:
                errors |= dict.fromkeys(message.keys, message.failed)
            if message.ended:
                self.ended.update(message.keys)
            shares_done |= dict.fromkeys(message.keys, message.share_done)
            display.progress(f"{count} runs", sum(shares_done.values()), count)
        return errors

    def _listen(self, fits: list[AsyncResult[None]]) -> Iterator[Message]:
        last_able = time.monotonic()
        while True:
            over = [fit for fit in fits if fit.ready()]
            with suppress(Empty):
                yield self.mailbox.get(timeout=0.5)
                continue
            for fit in over:
                fit.get()  # raises what it raised
            if len(over) == len(fits):
                return
            shortfall = self.request.shortfall(_live_nodes())
            if not shortfall or _has_autoscaler():
                last_able = time.monotonic()
            elif time.monotonic() - last_able > PATIENCE_SECONDS:
                raise _stop(f"the cluster has lost nodes: {shortfall}")

    def _launch(self) -> list[AsyncResult[None]]:
        if self.request.workers == 1:
            return [ThreadPool(1).apply_async(self._fit_with_tune)]
        # A Train run is slow to start, so each team works through a list of runs.
        runs = [run for stack in self.stacks for run in stack]
        teams = min(len(runs), self.slots or 1)
        pool = ThreadPool(teams)
        shares = (runs[first::teams] for first in range(teams))
        return [pool.apply_async(self._fit_with_train, (share,)) for share in shares]

    def _fit_with_tune(self) -> None:
        trial = tune.with_parameters(
            _work_alone, arguments=(self.stacks, self.job, self.mailbox, self.worker_scratch)
        )
        logging.getLogger("ray.tune.analysis").setLevel(logging.ERROR)  # it misses its own logs
        results = tune.Tuner(
            tune.with_resources(trial, self.request.resources),
            param_space={"stack": tune.grid_search(range(len(self.stacks)))},
            tune_config=tune.TuneConfig(
                reuse_actors=True, max_concurrent_trials=self.job.compute.parallel_runs
            ),
            run_config=tune.RunConfig(
                storage_path=str(self.scratch / "ray"),
                failure_config=tune.FailureConfig(max_failures=RESTARTS),
                verbose=0,
            ),
        ).fit()
        if results.errors:
            raise _workers_died(results.errors[0])

    def _fit_with_train(self, share: Sequence[Run]) -> None:
        request, restarts = self.request, 0
        while left := [run for run in share if run.key not in self.ended]:
            trainer = TorchTrainer(  # NCCL on GPUs, Gloo on CPUs
                _work_as_team,
                train_loop_config={
                    "arguments": (left, self.job, self.mailbox, self.worker_scratch)
                },
                scaling_config=ray.train.ScalingConfig(
                    num_workers=request.workers,
                    use_gpu=request.gpus > 0,
                    resources_per_worker=request.resources,
                ),
                # Ray would silently resume a name that it has seen. Our checkpoints do that.
                run_config=ray.train.RunConfig(
                    name=f"{left[0].key}-{restarts}",
                    storage_path=str(self.scratch / "ray"),
                ),
            )
            try:
                trainer.fit()
                return
            except ray.train.TrainingFailedError as error:
                restarts = 0 if left[0].key in self.ended else restarts + 1
                if restarts > RESTARTS:
                    raise _workers_died(error) from error


def _work_alone(config: dict[str, int], arguments: tuple) -> None:
    stacks, job, mailbox, scratch = arguments
    device = torch.device("cuda" if ray.get_gpu_ids() else "cpu")
    _worker(job, mailbox, scratch, device, Team()).work(stacks[config["stack"]])


def _work_as_team(config: dict) -> None:
    runs, job, mailbox, scratch = config["arguments"]
    context = ray.train.get_context()
    team = Team(context.get_world_rank(), context.get_world_size())
    worker = _worker(job, mailbox, scratch, get_device(), team)
    for run in runs:
        worker.work([run])


def _worker(
    job: Job, mailbox: Queue, scratch: Path | None, device: torch.device, team: Team
) -> Worker:
    context = ray.get_runtime_context()
    scratch = scratch or Path(context.get_temp_dir(), context.get_session_name(), "sdc")
    return Worker(job=job, device=device, scratch=scratch, send=mailbox.put, team=team)


def _stop(cause: str) -> SdcError:
    return SdcError(f"training stopped: {cause.rstrip('.')}. Run again to resume.")


def _workers_died(error: Exception) -> SdcError:
    last_words = str(error).strip().splitlines()[-1]
    return _stop(f"a run's worker died {RESTARTS + 1} times: {last_words}")


def _settle_request(compute: ComputeSettings, display: Display) -> Request:
    """The first choice that the cluster can meet. Ray itself would wait for ever."""
    shortfall = None
    for request in choices(compute):
        shortfall = request.shortfall(_live_nodes())
        if not shortfall or (_has_autoscaler() and _autoscaler_provides(request, display)):
            return request
    ending = ", and its autoscaler cannot add enough" if _has_autoscaler() else ""
    raise InputError(f"params.yaml: compute: {shortfall}{ending}.")


def _live_nodes() -> list[dict[str, float]]:
    return [node["Resources"] for node in ray.nodes() if node["Alive"]]


def _cluster_status() -> Any:
    reply = GcsClient(address=ray.get_runtime_context().gcs_address).get_cluster_status()
    return autoscaler_pb2.GetClusterStatusReply.FromString(reply)  # pyright: ignore


def _has_autoscaler() -> bool:
    """The cluster launcher and KubeRay give their nodes a type; `ray start` by hand does not."""
    return any(x.ray_node_type_name for x in _cluster_status().cluster_resource_state.node_states)


def _autoscaler_provides(request: Request, display: Display) -> bool:
    """Ray does not publish an autoscaler's limits, so ask for one run's share and see."""
    display.note(f"asking the autoscaler for {request}")
    group = placement_group([request.resources] * request.workers)
    try:
        while not group.wait(timeout_seconds=1):
            refused = _cluster_status().autoscaling_state.infeasible_gang_resource_requests
            if any(group.id.hex() in gang.details for gang in refused):
                return False
        return True
    finally:
        remove_placement_group(group)


def _start_local_ray(compute: ComputeSettings) -> None:
    # Despite its name, this keeps Ray on loopback on any system. Gloo needs telling too.
    os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
    ray_constants.ENABLE_RAY_CLUSTER = False
    os.environ.setdefault("GLOO_SOCKET_IFNAME", socket.if_indextoname(1))
    # Without the dashboard, Ray's API server only gathers usage statistics, and it probes cloud
    # metadata addresses even when those are off. No setting leaves it out.
    with patch("ray._private.node.Node.start_api_server"):
        ray.init(
            address="local",
            num_cpus=compute.cpus,
            num_gpus=torch.cuda.device_count(),
            object_store_memory=2**27,  # the data goes through files
            include_dashboard=False,
            logging_level=logging.WARNING,
        )


def _join_cluster(address: str, scratch: Path) -> None:
    # In a checkout the package's folder is also a workspace, so ship the code alone.
    code = scratch / "code" / "sdc"
    for name in ("models", "tasks"):
        shutil.copytree(PACKAGE / name, code / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in STUDIES.keys() - BUILT_IN:
        shutil.copytree(STUDIES[name].folder, code / "tasks/studies" / name)
    shutil.copy(PACKAGE / "__init__.py", code)
    try:
        if address != "auto":  # Ray itself would retry for minutes
            host, _, port = address.rpartition(":")
            socket.create_connection((host.strip("[]"), int(port)), timeout=10).close()
        ray.init(address, runtime_env={"py_modules": [str(code)]}, logging_level=logging.WARNING)
    except (OSError, OverflowError, RuntimeError, RayError) as error:
        raise SdcError(
            f"compute.address: cannot join the Ray cluster at {address}: {error}"
        ) from error
