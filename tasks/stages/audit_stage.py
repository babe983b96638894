"""An audit in params.yaml -> results/<audit>, doing on Ray only the slices that the store lacks."""

import hashlib
import json
import pickle
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.numpy import load, save

from ..audit.loading import load_model
from ..audit.model import Model
from ..audit.opening import open_subject
from ..audit.slices import Arrays, Slice, Worker
from ..core.display import Display
from ..core.files import write_whole
from ..core.storage import LocalFolder
from ..stored.origin import Origins
from ..stored.revisions import pin_revision, pinned_revision
from .audit import run_audit
from .audit_cluster import Workers


def audit_stage(
    origins: Origins, name: str, folder: Path, display: Display, debug: bool = False
) -> None:
    workspace = origins.workspace
    settings = origins.params.audit(name)
    compute = origins.params.compute
    key = hashlib.sha256(json.dumps(origins.of_slices(name)).encode()).hexdigest()[:32]
    store = LocalFolder(workspace.store) / "audits" / key
    pinned = settings.revision or pinned_revision(workspace, name, settings.model)
    model = load_model(settings.model, torch.device("cpu"), revision=pinned)
    pin_revision(workspace, name, settings.model, model.revision)
    workspace.ask_for(name, [key])
    subject = open_subject(model, settings.data, settings, display)
    with workspace.scratch(f"audit-{name}") as scratch:
        workers = (
            _InThisProcess(subject.model)
            if debug
            else Workers(workspace, subject.model, compute, scratch, display)
        )
        loaded = f"{model.revision} {subject.about['digests']['config']}"
        runner = _Resuming(store / workers.device, workers, loaded)
        _, files = run_audit(subject, settings, runner, True, display)
        workers.close()
    for path, content in files.items():
        write_whole(folder / path, content)
    display.note(f"slices: {runner.counts['done']} done, {runner.counts['stored']} in the store")


class _InThisProcess:
    device, ahead = "cpu", 0

    def __init__(self, model: Model) -> None:
        torch.set_num_threads(1)  # as on a worker
        self._worker = Worker(model)

    def start(self, piece: Slice) -> Callable[[], Arrays]:
        return partial(self._worker.do, piece)

    def close(self) -> None:
        pass


class _Resuming:
    """A slice is stored under a hash of all that it holds, and of the model as it was loaded."""

    def __init__(self, store: LocalFolder, workers: Workers | _InThisProcess, model: str) -> None:
        self._model = model
        self._store, self._workers, self.counts = store, workers, Counter[str]()

    def __call__(self, slices: Iterable[Slice]) -> Iterator[Arrays]:
        waiting: deque[Callable[[], Arrays]] = deque()
        for piece in slices:
            waiting.append(self._start(piece, f"{_digest((self._model, piece))}.safetensors"))
            while len(waiting) > self._workers.ahead:
                yield waiting.popleft()()
        yield from (finish() for finish in waiting)

    def _start(self, piece: Slice, file: str) -> Callable[[], Arrays]:
        try:
            stored = load(self._store.read(file) or b"")
        except SafetensorError:
            self.counts["done"] += 1
            result = self._workers.start(piece)
            return lambda: self._keep(file, result())
        self.counts["stored"] += 1
        return lambda: stored

    def _keep(self, file: str, found: Arrays) -> Arrays:
        self._store.write(file, save(found))
        return found


def _digest(value: object) -> str:
    digest = hashlib.sha256()
    sink: Any = SimpleNamespace(write=digest.update)
    pickler = _ByValue(sink)
    pickler.fast = True  # otherwise equal values would differ by which of them are one object
    pickler.dump(value)
    return digest.hexdigest()[:32]


class _ByValue(pickle.Pickler):
    """Its output is only hashed. A tensor's own pickle would depend on its place in memory."""

    def reducer_override(self, obj: Any) -> Any:
        value = obj.numpy(force=True) if isinstance(obj, torch.Tensor) else obj
        if isinstance(value, np.ndarray):
            return tuple, ((value.dtype.str, value.shape, value.tobytes()),)
        return NotImplemented
