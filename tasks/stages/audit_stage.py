"""An audit in params.yaml -> results/<audit>, doing on Ray only the slices that the store lacks."""

import hashlib
import json
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path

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
from .audit import run_audit
from .audit_cluster import Workers
from .maps_report import WRITTEN

REVISION = "revision"


def audit_stage(
    origins: Origins, name: str, folder: Path, display: Display, debug: bool = False
) -> None:
    workspace = origins.workspace
    settings = origins.params.audit(name)
    compute = origins.params.compute
    key = hashlib.sha256(json.dumps(origins.of_slices(name)).encode()).hexdigest()[:32]
    store = LocalFolder(workspace.store) / "audits" / key
    pinned = (store.read(REVISION) or b"").decode() or settings.revision
    model = load_model(settings.model, torch.device("cpu"), revision=pinned)
    store.write(REVISION, str(model.revision).encode())
    write_whole(workspace.needed(name), key.encode())
    subject = open_subject(model, settings.data, settings, display)
    with workspace.scratch(f"audit-{name}") as scratch:
        workers = (
            _InThisProcess(subject.model)
            if debug
            else Workers(workspace, subject.model, compute, scratch, display)
        )
        runner = _Resuming(store / workers.device, workers)
        run_audit(subject, settings, runner, folder, display)
        workers.close()
    (folder / WRITTEN).unlink()  # the workspace has its own record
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
    """An audit asks for the same slices in the same order each time, so each has a number."""

    def __init__(self, store: LocalFolder, workers: Workers | _InThisProcess) -> None:
        self._store, self._workers, self.counts = store, workers, Counter[str]()

    def __call__(self, slices: Iterable[Slice]) -> Iterator[Arrays]:
        waiting: deque[Callable[[], Arrays]] = deque()
        for piece in slices:
            waiting.append(self._start(piece, f"{self.counts.total()}.safetensors"))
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
