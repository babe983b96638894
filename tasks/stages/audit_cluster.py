"""Spread an audit's slices over Ray. A worker gets tensors, and reads no file of the driver's."""

import hashlib
import os
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import torch
from filelock import FileLock

from ..audit.loading import load_model, settings_digest
from ..audit.model import UNNEEDED, Model
from ..audit.placement import name_of
from ..audit.worker import Piece, Worker
from ..core.compute import ComputeSettings
from ..core.display import Display
from ..core.errors import InputError
from ..core.files import hash_file, write_whole
from ..core.remote import store_folder
from ..core.storage import Folder
from ..core.workspace import Workspace
from . import ray_session
from .capacity import local_machine

_MODEL_FILES = (".json", ".safetensors")
_loaded: dict[str, Worker] = {}  # in a worker's process, which serves one audit


class Weights(NamedTuple):
    """This says where a worker finds the model."""

    source: str  # a hub name or a folder
    revision: str | None
    task: str
    settings: str  # a hash of a folder's config, as the driver read it
    dtype: str
    shared: Folder | None = None  # the folder's files, for a node that cannot see it
    files: tuple[str, ...] = ()
    name: str = ""  # their hash
    token: str | None = None  # the user's, if the hub would refuse that model without it


class Workers:
    """A local Ray starts only when there is a slice to do."""

    def __init__(
        self,
        workspace: Workspace,
        model: Model,
        compute: ComputeSettings,
        scratch: Path,
        display: Display,
    ) -> None:
        self._workspace, self._model = workspace, model
        self._settings = settings_digest(model)
        self._compute = replace(compute, workers=1, runs_per_gpu=1)
        self._tasks = ray_session.Tasks(self._compute, scratch, display)
        self.ahead = 0  # slices that may be under way

    @cached_property
    def device(self) -> str:
        if self._compute.address:
            return self._tasks.device.type
        return local_machine(self._compute).device

    def start(self, piece: Piece) -> Callable[[], Any]:
        limit = self._compute.parallel_runs
        self.ahead = limit - 1 if limit else 2 * self._tasks.slots
        return self._tasks.start(_do, self._weights, self.device, piece)

    def close(self) -> None:
        ray_session.disconnect()

    @cached_property
    def _weights(self) -> Weights:
        model, folder = self._model, Path(self._model.name).expanduser()
        dtype = name_of(model.dtype)
        if not folder.exists():
            from ..core.hub import token_for

            # It goes with the task. Ray's dashboard and logs would show it in a runtime_env.
            token = token_for(model.name, model.revision) if self._compute.address else None
            return Weights(
                model.name, model.revision, model.task, self._settings, dtype, token=token
            )
        weights = Weights(str(folder.resolve()), model.revision, model.task, self._settings, dtype)
        if not self._compute.address:
            return weights
        files = sorted(x for x in folder.iterdir() if x.suffix in _MODEL_FILES)
        name = hashlib.sha256(b"".join(map(hash_file, files))).hexdigest()[:32]
        shared = store_folder(self._workspace, self._compute) / "models" / name
        for file in files:
            shared.write(file.name, file.read_bytes())
        return weights._replace(shared=shared, files=tuple(x.name for x in files), name=name)


def _do(weights: Weights, device: str, piece: Piece) -> Any:
    if weights.source not in _loaded:
        _loaded[weights.source] = Worker(_load(weights, device))
    return _loaded[weights.source].do(piece)


def _load(weights: Weights, device: str) -> Model:
    """A node fetches the weights once: the hub's client has its own lock and cache."""
    source = weights.source
    if weights.shared:
        source = ray_session.node_scratch() / "models" / weights.name
        with FileLock(source.with_suffix(".lock")):
            for name in (x for x in weights.files if not (source / x).exists()):
                write_whole(source / name, weights.shared.read(name) or b"")
    if weights.token:
        os.environ["HF_TOKEN"] = weights.token
    model = load_model(
        source,
        torch.device(device),
        None,
        UNNEEDED,
        weights.revision,
        weights.task,
        None,
        weights.dtype,
    )
    is_same = weights.shared or settings_digest(model) == weights.settings
    if model.revision != weights.revision or not is_same:
        raise InputError(f"{weights.source}: its files changed during the audit. Run it again.")
    return model
