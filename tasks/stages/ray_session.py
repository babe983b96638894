"""Start or join Ray, find what its nodes can give, and run single tasks on it."""

import logging
import os
import pickle
import secrets
import shutil
import socket
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property, partial
from pathlib import Path
from typing import Any

# Ray reads some of these when it is imported.
os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
os.environ.setdefault("RAY_ENABLE_AUTO_CONNECT", "0")
os.environ.setdefault("RAY_AIR_NEW_OUTPUT", "0")  # the new output ignores verbose=0
os.environ.setdefault("RAY_TRAIN_HEALTH_CHECK_INTERVAL_S", "0.5")
os.environ.setdefault("TUNE_DISABLE_AUTO_CALLBACK_LOGGERS", "1")

import ray
import torch
from ray.exceptions import RayError
from ray.util.placement_group import placement_group, remove_placement_group

from ..core.compute import ComputeSettings
from ..core.device import count_gpus, lack_of_gpu
from ..core.display import Display
from ..core.errors import InputError, SdcError, describe
from ..core.fingerprint import PACKAGE
from ..core.process import prepare_process
from ..core.study import own_studies_folder
from ..training.worker import RESTARTS
from .capacity import Request, choices
from .gpu_workers import GpuWorkers
from .ray_internals import autoscaler_refuses, has_autoscaler, on_loopback_alone

PATIENCE_SECONDS = 30  # for lost nodes to come back


class Tasks:
    """Single tasks, each with a CPU and any share of a GPU. Ray is joined when one is needed."""

    def __init__(self, compute: ComputeSettings, scratch: Path, display: Display) -> None:
        self._compute, self._scratch, self._display = compute, scratch, display

    @cached_property
    def request(self) -> Request:
        connect(self._compute, self._scratch)
        return settle_request(self._compute, self._display)

    @cached_property
    def slots(self) -> int:
        return max(1, self.request.slots(live_nodes()))

    @cached_property
    def device(self) -> torch.device:
        """A worker's GPU may be one that its PyTorch cannot use."""
        if self.request.gpus and (fault := self.start(lack_of_gpu)()):
            if self._compute.gpu:
                raise InputError(f"params.yaml: compute.gpu: on a worker, {fault}")
            self._display.note(f"using CPUs, since on a worker {fault}")
            return torch.device("cpu")
        return torch.device("cuda" if self.request.gpus else "cpu")

    def start(self, function: Callable[..., Any], *arguments: Any) -> Callable[[], Any]:
        """Gives a call that waits for the result."""
        name, call = function.__name__, (function, *arguments)
        if self.request.gpus:
            with _explaining_deaths():
                return partial(_collect, self._gpu_workers.start(name, _on_a_worker, *call))
        future = ray.remote(max_retries=RESTARTS)(_on_a_worker).options(name=name).remote(*call)
        return partial(_collect, lambda: ray.get(_first_done(self.request, [future])))

    def close(self) -> None:
        """Free the GPUs, and the models on them. Leaving Ray does that too."""
        self._gpu_workers.close()

    @cached_property
    def _gpu_workers(self) -> GpuWorkers:
        return GpuWorkers(self.request, self.slots, partial(_first_done, self.request))


def share(value: Any) -> Callable[[], Any]:
    """Gives a call that fetches it on any node, and is cheap to send there."""
    return partial(_fetch, ray.put(value))


def _fetch(reference: Any) -> Any:
    return ray.get(reference)


def _on_a_worker(function: Callable[..., Any], *arguments: Any) -> Any:
    prepare_process()
    torch.set_num_threads(1)
    try:
        return function(*arguments)
    except SdcError as error:
        return error
    except Exception as error:  # Ray would wrap it in a traceback
        return SdcError(f"a worker failed ({describe(error)[:500]}). Run again to resume.")


def _first_done(request: Request, futures: list[Any]) -> Any:
    lost = watch_nodes(request)
    while not (done := ray.wait(futures, timeout=1)[0]):
        if cause := lost():
            raise SdcError(f"{cause}. Run again to resume.")
    return done[0]


@contextmanager
def _explaining_deaths() -> Iterator[None]:
    try:
        yield
    except RayError as error:
        last_words = str(error).strip().splitlines()[-1]
        raise SdcError(f"a worker died: {last_words} Run again to resume.") from error


def _collect(result: Callable[[], Any]) -> Any:
    with _explaining_deaths():
        found = result()
    if isinstance(found, SdcError):
        raise found
    # Its arrays lie in Ray's memory, which a shutdown frees. `deepcopy` would share Arrow's.
    return pickle.loads(pickle.dumps(found))


def watch_nodes(request: Request) -> Callable[[], str | None]:
    """Gives a call that says so, once the cluster has long been unable to meet the request."""
    last_able = time.monotonic()

    def lost() -> str | None:
        nonlocal last_able
        if not (shortfall := request.shortfall(live_nodes())) or has_autoscaler():
            last_able = time.monotonic()
        is_lost = time.monotonic() - last_able > PATIENCE_SECONDS
        return f"the cluster has lost nodes: {shortfall}" if is_lost else None

    return lost


def node_scratch() -> Path:
    context = ray.get_runtime_context()
    return Path(context.get_temp_dir(), context.get_session_name(), "sdc")


def disconnect() -> None:
    ray.shutdown()


def settle_request(compute: ComputeSettings, display: Display) -> Request:
    """The first choice that the cluster can meet. Ray itself would wait for ever."""
    shortfall = None
    for request in choices(compute):
        shortfall = request.shortfall(live_nodes())
        if not shortfall or (has_autoscaler() and _autoscaler_provides(request, display)):
            return request
    ending = ", and its autoscaler cannot add enough" if has_autoscaler() else ""
    raise InputError(f"params.yaml: compute: {shortfall}{ending}.")


def live_nodes() -> list[dict[str, float]]:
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


def connect(compute: ComputeSettings, scratch: Path) -> None:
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
    os.environ.setdefault("RAY_AUTH_TOKEN", secrets.token_hex(32))  # Ray would write one in ~/.ray
    with on_loopback_alone():
        ray.init(
            address="local",
            num_cpus=compute.cpus,
            num_gpus=count_gpus(compute.gpu is not False),
            object_store_memory=2**28,  # shards go through files, and an audit's slices are small
            include_dashboard=False,
            logging_level=logging.WARNING,
        )


def _join_cluster(address: str, scratch: Path) -> None:
    # In a checkout the package's folder is also a workspace, so ship the code alone.
    code, skipped = scratch / "code" / "sdc", shutil.ignore_patterns("__pycache__")
    for name in ("models", "tasks"):
        shutil.copytree(PACKAGE / name, code / name, ignore=skipped, dirs_exist_ok=True)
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
