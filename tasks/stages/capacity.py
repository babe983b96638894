"""What a run asks of a cluster, and whether its nodes can give it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import torch

from ..core.compute import ComputeSettings
from ..core.counts import counted
from ..core.device import count_gpus
from ..training.runs import Hardware, Run

WIDEST_ON_CPU, WIDEST_ON_GPU = 5, 32  # runs in a stack; on a CPU more would spill from its cache

Nodes = Sequence[Mapping[str, float]]  # each node's resources, under Ray's names


@dataclass(frozen=True)
class Request:
    workers: int
    gpus: float  # for each worker, which also takes one CPU

    def __str__(self) -> str:
        gpus = f" and {self.gpus:g} GPU" if self.gpus else ""
        return f"{counted(self.workers, 'worker[s]')} with 1 CPU{gpus} each"

    @property
    def resources(self) -> dict[str, float]:
        return {"CPU": 1, "GPU": self.gpus} if self.gpus else {"CPU": 1}

    def slots(self, nodes: Nodes) -> int:
        """How many such workers fit at once. A worker cannot span nodes."""
        needs = self.resources.items()
        return sum(
            min(int(node.get(name, 0) / need + 1e-6) for name, need in needs) for node in nodes
        )

    def shortfall(self, nodes: Nodes) -> str | None:
        if (slots := self.slots(nodes)) >= self.workers:
            return None
        cpus, gpus = (sum(node.get(name, 0) for node in nodes) for name in ("CPU", "GPU"))
        present = f"{counted(cpus, 'CPU[s]')} and {counted(gpus, 'GPU[s]')}"
        return f"a run needs {self}, but Ray has room for {slots}, on {present}"


def choices(compute: ComputeSettings) -> list[Request]:
    """What would satisfy these settings, best first."""
    # NCCL needs a whole GPU for each worker. Ray counts in steps of 0.0001, so round down.
    share = 1 if compute.workers > 1 else math.floor(1e4 / compute.runs_per_gpu) / 1e4
    gpus = {True: [share], False: [0], None: [share, 0]}[compute.gpu]
    return [Request(compute.workers, amount) for amount in gpus]


def local_machine(compute: ComputeSettings) -> Hardware:
    """What a local Ray would train on. If it cannot, Ray says why when it starts."""
    node = {"CPU": compute.workers, "GPU": count_gpus(compute.gpu is not False)}
    *preferred, last = choices(compute)
    request = next((x for x in preferred if not x.shortfall([node])), last)
    if not request.gpus:
        return Hardware(workers=compute.workers)
    return Hardware("cuda", gpu_precision(), compute.workers)


def needs_ray(compute: ComputeSettings) -> bool:
    """To train. On one machine's CPUs, plain processes start sooner."""
    has_gpu = compute.gpu or local_machine(compute).device == "cuda"
    return bool(compute.address or compute.workers > 1 or has_gpu)


def gpu_precision() -> Literal["float32", "bfloat16"]:
    """The default on this machine's GPU."""
    native = count_gpus() and torch.cuda.is_bf16_supported(including_emulation=False)
    return "bfloat16" if native else "float32"


def cut_stacks(groups: Sequence[Sequence[Run]], request: Request, slots: int) -> list[list[Run]]:
    """Cut each group evenly, into stacks narrow enough to spread over the slots."""
    widest = 1 if request.workers > 1 else WIDEST_ON_GPU if request.gpus else WIDEST_ON_CPU
    width = min(widest, math.ceil(sum(map(len, groups)) / max(slots, 1)))
    counts = [math.ceil(len(group) / width) for group in groups]
    return [
        list(group[first::count])
        for group, count in zip(groups, counts, strict=True)
        for first in range(count)
    ]
