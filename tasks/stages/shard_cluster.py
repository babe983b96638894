"""Run a backbone on a cluster's GPU, while the machine that has the files reads them."""

import uuid
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch
from torch import nn

from ..core.compute import ComputeSettings
from ..core.display import Display
from ..core.workspace import Workspace
from ..datasets.shard_writer import Placed
from .ray_session import Tasks, share

_loaded: dict[str, nn.Module] = {}  # in a worker's process


def place_on_cluster(
    workspace: Workspace, compute: ComputeSettings, display: Display, network: nn.Module
) -> Placed | None:
    """None if it has no GPU, since this machine's cores would then do better than one worker."""
    with workspace.scratch("backbone") as scratch:
        tasks = Tasks(replace(compute, workers=1, runs_per_gpu=1), scratch, display)
        if not tasks.request.gpus:
            return None
    display.note("the backbone runs on a worker")
    where = uuid.uuid4().hex, share(network), tasks.device
    return tasks.device.type, lambda pictures: tasks.start(_run_backbone, *where, pictures)()


def _run_backbone(
    name: str, fetch: Callable[[], nn.Module], device: torch.device, pictures: np.ndarray
) -> np.ndarray:
    from ..datasets.backbone import run_network  # it needs timm, and most data has no backbone

    if name not in _loaded:
        _loaded[name] = fetch().to(device)
    return run_network(_loaded[name], pictures)
