"""Fan a job out over Ray: Tune packs stacks of runs, and Train takes runs with several workers."""

import logging
import socket
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, suppress
from multiprocessing.pool import AsyncResult, ThreadPool
from pathlib import Path
from typing import Any

from . import ray_session as ray_session  # isort: skip  # it sets variables that Ray reads on import

import ray
import ray.train
import torch
import torch.distributed
from ray import tune
from ray.train.backend import Backend
from ray.train.collective import broadcast_from_rank_zero
from ray.train.torch import TorchConfig, TorchTrainer, get_device
from ray.util.queue import Empty, Queue
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from ..core.compute import ComputeSettings
from ..core.display import Display
from ..core.errors import SdcError
from ..training.runs import Hardware, Run
from ..training.worker import RESTARTS, Job, Message, Worker, stopped, workers_died
from ..training.worker_group import WorkerGroup
from .capacity import Request, cut_stacks, gpu_precision
from .ray_session import Tasks, connect, live_nodes, node_scratch, settle_request, watch_nodes


def cluster_machine(compute: ComputeSettings, scratch: Path, display: Display) -> Hardware:
    """What the cluster at `compute.address` would train on."""
    with closing(Tasks(compute, scratch, display)) as tasks:  # training needs the GPU next
        if tasks.device.type == "cpu":
            return Hardware(workers=compute.workers)
        return Hardware("cuda", tasks.start(gpu_precision)(), compute.workers)


def run_on_ray(
    job: Job,
    groups: Sequence[Sequence[Run]],
    compute: ComputeSettings,
    scratch: Path,
    display: Display,
    hear: Callable[[Message], None],
) -> None:
    """Train every run into the store. Those of a group could train as one stack."""
    connect(compute, scratch)
    _Driver(job, groups, compute, settle_request(compute, display), scratch).run(hear)
    ray.shutdown()  # after an error, threads may still be inside Ray, and it stops at exit


class _Driver:
    """Ray's libraries block, so they run in threads while this one listens to the workers."""

    def __init__(
        self,
        job: Job,
        groups: Sequence[Sequence[Run]],
        compute: ComputeSettings,
        request: Request,
        scratch: Path,
    ) -> None:
        self.job, self.compute, self.request, self.scratch = job, compute, request, scratch
        self.worker_scratch = None if compute.address else scratch
        self.slots = compute.parallel_runs or request.slots(live_nodes()) // request.workers
        self.stacks = cut_stacks(groups, request, self.slots)
        self.ended: set[str] = set()
        here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
        self.mailbox = Queue(actor_options={"num_cpus": 0, "scheduling_strategy": here})

    def run(self, hear: Callable[[Message], None]) -> None:
        for message in self._listen(self._launch()):
            hear(message)
            if message.ended:
                self.ended.update(message.keys)

    def _listen(self, fits: list[AsyncResult[None]]) -> Iterator[Message]:
        lost = watch_nodes(self.request)
        while True:
            over = [fit for fit in fits if fit.ready()]
            with suppress(Empty):
                yield self.mailbox.get(timeout=0.5)
                continue
            for fit in over:
                fit.get()  # raises what it raised
            if len(over) == len(fits):
                return
            if cause := lost():
                raise stopped(cause)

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
    scratch = scratch or node_scratch()
    return Worker(job=job, device=device, scratch=scratch, send=mailbox.put, group=group)


def _workers_died(error: Exception) -> SdcError:
    return workers_died(str(error).strip().splitlines()[-1])
