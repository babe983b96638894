"""An audit in params.yaml -> results/<audit>, doing on Ray only the slices that the store lacks."""

import hashlib
import json
import pickle
import tempfile
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError

from ..audit.data import kind_of
from ..audit.loading import load_model, settings_digest
from ..audit.model import Model
from ..audit.opening import open_queries, without_paths
from ..audit.placement import TOKENS_AT_ONCE, release
from ..audit.records import dump_records, load_records
from ..audit.slices import PartedSlice
from ..audit.task import Request
from ..audit.verdicts import judge_queries
from ..audit.worker import Piece, Worker
from ..core.display import Display
from ..core.files import write_whole
from ..core.storage import LocalFolder
from ..params.plugins import find_maps
from ..stored.map_files import dump_audit
from ..stored.origin import Origins
from ..stored.revisions import pin_revision, pinned_revision
from .audit_cluster import Workers


def audit_stage(
    origins: Origins, name: str, folder: Path, display: Display, debug: bool = False
) -> None:
    workspace, settings = origins.workspace, origins.params.audit(name)
    methods, takes = (
        find_maps(workspace.root, settings.maps or ()),
        kind_of(settings.data, settings.columns),
    )
    pinned = settings.revision or pinned_revision(workspace, name, settings.model)
    cpu = torch.device("cpu")
    model = load_model(
        settings.model, cpu, revision=pinned, task=settings.task, takes=takes, dtype=settings.dtype
    )
    pin_revision(workspace, name, settings.model, model.revision)
    with (
        stored_runner(origins, name, origins.of_slices(name), model, display, debug) as runner,
        tempfile.TemporaryFile() as scratch,
    ):
        request = Request(settings, display, methods, runner=runner)
        if runner.device != model.device.type:  # its workers halve any batch that does not fit
            model = replace(model, tokens_at_once=TOKENS_AT_ONCE[runner.device])
        queries = without_paths(open_queries(model, settings.data, request), settings)
        if model.makes_way:  # from here on, only the workers need its weights
            release(model.module)
        judged = judge_queries(queries, request, scratch)
        for path, content in dump_audit(queries.examples, judged, queries.sources).items():
            write_whole(folder / path, content)


@contextmanager
def stored_runner(
    origins: Origins, name: str, made_from: object, model: Model, display: Display, debug: bool
) -> Iterator["_Resuming"]:
    """Give a runner that does on Ray only those pieces of work whose results the store lacks.

    Results are kept apart by `made_from`, which is JSON, and must hold the code's fingerprint.
    """
    workspace, key = (
        origins.workspace,
        hashlib.sha256(json.dumps(made_from).encode()).hexdigest()[:32],
    )
    workspace.ask_for(name, [key])
    with workspace.scratch(f"audit-{name}") as scratch:
        compute = origins.params.compute
        workers = (
            _InThisProcess(model) if debug else Workers(workspace, model, compute, scratch, display)
        )
        store = LocalFolder(workspace.store) / "audits" / key / workers.device
        yield (
            runner := _Resuming(
                store,
                workers,
                f"{model.revision} {settings_digest(model)} {model.task} {model.dtype}",
            )
        )
        workers.close()
    display.note(f"slices: {runner.counts['done']} done, {runner.counts['stored']} in the store")


class _InThisProcess:
    device, ahead = "cpu", 0

    def __init__(self, model: Model) -> None:
        torch.set_num_threads(1)  # as on a worker
        self._worker = Worker(model)

    def start(self, piece: Piece) -> Callable[[], Any]:
        return partial(self._worker.do, piece)

    def close(self) -> None:
        pass


class _Resuming:
    """A slice is stored under a hash of all that it holds, and of the model as it was loaded.

    Each part of a slice is stored apart, so that one more map takes only the work for that map.
    """

    def __init__(self, store: LocalFolder, workers: Workers | _InThisProcess, model: str) -> None:
        self._model, self.device = model, workers.device
        self._store, self._workers, self.counts = store, workers, Counter[str]()

    def __call__(self, slices: Iterable[Piece]) -> Iterator[Any]:
        waiting: deque[Callable[[], Any]] = deque()
        for piece in slices:
            is_parted = isinstance(piece, PartedSlice)
            waiting.append(self._start_parts(piece) if is_parted else self._start(piece))
            while len(waiting) > self._workers.ahead:
                yield waiting.popleft()()
        yield from (finish() for finish in waiting)

    def _start(self, piece: Piece) -> Callable[[], Any]:
        stored = self._read(key := _digest((self._model, piece)))
        self.counts["done" if stored is None else "stored"] += 1
        if stored is not None:
            return lambda: stored
        result = self._workers.start(piece)
        return lambda: self._keep(key, result())

    def _start_parts(self, piece: PartedSlice[Any]) -> Callable[[], Any]:
        key = _digest((self._model, piece.only([])))
        keys = {x: _digest((key, replace(piece.only([x]), batches=()))) for x in piece.parts}
        shared, parts = self._read(key), {name: self._read(x) for name, x in keys.items()}
        lacking = [name for name, x in parts.items() if x is None]
        result = self._workers.start(piece.only(lacking)) if lacking or shared is None else None
        self.counts["stored" if result is None else "done"] += 1

        def finish() -> list[Any]:
            found = result() if result else []
            for name in lacking:
                own = {k: x for batch in found for k, x in batch.by_part.get(name, {}).items()}
                parts[name] = self._keep(keys[name], own)
            first, *rest = shared or self._keep(key, [replace(x, by_part={}) for x in found])
            return [replace(first, by_part=parts), *rest]

        return finish

    def _read(self, key: str) -> Any:
        try:
            return load_records(self._store.read(f"{key}.safetensors") or b"")
        except SafetensorError:  # it is missing, or was cut short
            return None

    def _keep(self, key: str, found: Any) -> Any:
        self._store.write(f"{key}.safetensors", dump_records(found))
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
