"""Fan a job out over Ray: Tune packs stacks of runs, and Train takes runs with several workers."""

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

# Ray reads some of these when it is imported.
os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
os.environ.setdefault("RAY_ENABLE_AUTO_CONNECT", "0")
os.environ.setdefault("RAY_AIR_NEW_OUTPUT", "0")  # the new output ignores verbose=0
os.environ.setdefault("RAY_TRAIN_HEALTH_CHECK_INTERVAL_S", "0.5")
os.environ.setdefault("TUNE_DISABLE_AUTO_CALLBACK_LOGGERS", "1")

import ray
import ray.train
import torch
import torch.distributed
from ray import tune
from ray.exceptions import RayError
from ray.train.backend import Backend
from ray.train.collective import broadcast_from_rank_zero
from ray.train.torch import TorchConfig, TorchTrainer, get_device
from ray.util.placement_group import placement_group, remove_placement_group
from ray.util.queue import Empty, Queue
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from ..core.compute import ComputeSettings
from ..core.display import Display
from ..core.errors import InputError, SdcError
from ..core.fingerprint import PACKAGE
from ..core.study import own_studies_folder
from ..training.runs import Hardware, Run
from ..training.worker import Job, Message, Worker
from ..training.worker_group import WorkerGroup
from .capacity import Request, choices, cut_stacks, gpu_precision
from .ray_internals import autoscaler_refuses, has_autoscaler, on_loopback_alone

RESTARTS = 3  # of a run whose worker died
PATIENCE_SECONDS = 30  # for lost nodes to come back


def cluster_machine(compute: ComputeSettings, scratch: Path, display: Display) -> Hardware:
    """What the cluster at `compute.address` would train on."""
    _connect(compute, scratch)
    if not (gpus := _settle_request(compute, display).gpus):
        return Hardware(workers=compute.workers)
    probe = ray.remote(gpu_precision).options(num_gpus=gpus)
    return Hardware("cuda", ray.get(probe.remote()), compute.workers)


def run_on_ray(
    job: Job, compute: ComputeSettings, scratch: Path, display: Display
) -> dict[str, str]:
    """Train every run into the store. Returns, by key, the errors of runs whose own code failed."""
    _connect(compute, scratch)
    errors = _Driver(job, compute, _settle_request(compute, display), scratch).run(display)
    ray.shutdown()  # after an error, threads may still be inside Ray, and it stops at exit
    return errors


class _Driver:
    """Ray's libraries block, so they run in threads while this one listens to the workers."""

    def __init__(self, job: Job, compute: ComputeSettings, request: Request, scratch: Path) -> None:
        self.job, self.compute, self.request, self.scratch = job, compute, request, scratch
        self.worker_scratch = None if compute.address else scratch
        self.slots = compute.parallel_runs or request.slots(_live_nodes()) // request.workers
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
            if not shortfall or has_autoscaler():
                last_able = time.monotonic()
            elif time.monotonic() - last_able > PATIENCE_SECONDS:
                raise _stop(f"the cluster has lost nodes: {shortfall}")

    def _launch(self) -> list[AsyncResult[None]]:
        if self.request.workers == 1:
            return [ThreadPool(1).apply_async(self._fit_with_tune)]
        # A Train run is slow to start, so each group works through a list of runs.
        runs = [run for stack in self.stacks for run in stack]
        groups = min(len(runs), self.slots or 1)
        pool = ThreadPool(groups)
        shares = (runs[first::groups] for first in range(groups))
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
                reuse_actors=True, max_concurrent_trials=self.compute.parallel_runs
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
            trainer = TorchTrainer(
                _work_in_group,
                torch_config=_OwnRendezvous(),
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


class _NoRendezvous(Backend):
    share_cuda_visible_devices = True  # NCCL needs to see the GPUs of a node's other workers


class _OwnRendezvous(TorchConfig):
    """Leaves it to `_work_in_group` to connect the workers."""

    @property
    def backend_cls(self) -> Any:
        return _NoRendezvous


def _work_alone(config: dict[str, int], arguments: tuple) -> None:
    stacks, job, mailbox, scratch = arguments
    device = torch.device("cuda" if ray.get_gpu_ids() else "cpu")
    _worker(job, mailbox, scratch, device, WorkerGroup()).work(stacks[config["stack"]])


def _work_in_group(config: dict) -> None:
    runs, job, mailbox, scratch = config["arguments"]
    context = ray.train.get_context()
    group = WorkerGroup(context.get_world_rank(), context.get_world_size())
    worker = _worker(job, mailbox, scratch, get_device(), group)
    # torch's own rendezvous would listen on every interface, whatever address it was given.
    host = ray.util.get_node_ip_address()
    listener = None
    if group.is_leader:
        listener = socket.create_server((host, 0), family=socket.getaddrinfo(host, 0)[0][0])
    address: Any = broadcast_from_rank_zero(listener and listener.getsockname())
    store = torch.distributed.TCPStore(  # pyright: ignore[reportPrivateImportUsage]
        address[0],
        address[1],
        group.size,
        is_master=group.is_leader,
        master_listen_fd=listener.detach() if listener else None,
    )
    if worker.device.type == "cuda":
        torch.cuda.set_device(worker.device)
    backend = "nccl" if worker.device.type == "cuda" else "gloo"
    torch.distributed.init_process_group(
        backend, store=store, rank=group.rank, world_size=group.size
    )
    for run in runs:
        worker.work([run])
    torch.distributed.destroy_process_group()


def _worker(
    job: Job, mailbox: Queue, scratch: Path | None, device: torch.device, group: WorkerGroup
) -> Worker:
    context = ray.get_runtime_context()
    scratch = scratch or Path(context.get_temp_dir(), context.get_session_name(), "sdc")
    return Worker(job=job, device=device, scratch=scratch, send=mailbox.put, group=group)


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
        if not shortfall or (has_autoscaler() and _autoscaler_provides(request, display)):
            return request
    ending = ", and its autoscaler cannot add enough" if has_autoscaler() else ""
    raise InputError(f"params.yaml: compute: {shortfall}{ending}.")


def _live_nodes() -> list[dict[str, float]]:
    return [node["Resources"] for node in ray.nodes() if node["Alive"]]


def _autoscaler_provides(request: Request, display: Display) -> bool:
    """Ray does not publish an autoscaler's limits, so ask for one run's share and see."""
    display.note(f"asking the autoscaler for {request}")
    group = placement_group([request.resources] * request.workers)
    try:
        while not group.wait(timeout_seconds=1):
            if autoscaler_refuses(group):
                return False
        return True
    finally:
        remove_placement_group(group)


def _connect(compute: ComputeSettings, scratch: Path) -> None:
    if ray.is_initialized():
        return
    if compute.address:
        _join_cluster(compute.address, scratch)
    else:
        _start_local_ray(compute)


def _start_local_ray(compute: ComputeSettings) -> None:
    # A value from a cluster's shell profile must not put a local run on the network.
    for library in ("GLOO", "NCCL"):
        os.environ[f"{library}_SOCKET_IFNAME"] = socket.if_indextoname(1)
    with on_loopback_alone():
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
    code, skipped = scratch / "code" / "sdc", shutil.ignore_patterns("__pycache__")
    for name in ("models", "tasks"):
        shutil.copytree(PACKAGE / name, code / name, ignore=skipped)
    if (own := own_studies_folder()) and own.is_dir():
        shutil.copytree(own, code / "tasks/studies", ignore=skipped, dirs_exist_ok=True)
    for file in PACKAGE.glob("*.py"):
        shutil.copy(file, code)
    try:
        if address != "auto":  # Ray itself would retry for minutes
            host, _, port = address.rpartition(":")
            socket.create_connection((host.strip("[]"), int(port)), timeout=10).close()
        ray.init(address, runtime_env={"py_modules": [str(code)]}, logging_level=logging.WARNING)
    except (OSError, OverflowError, RuntimeError, RayError) as error:
        raise SdcError(
            f"compute.address: cannot join the Ray cluster at {address}: {error}"
        ) from error
