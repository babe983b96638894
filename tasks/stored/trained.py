"""Bring a trained run back to life."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from threading import Lock
from typing import Any, NamedTuple

import torch
from safetensors.torch import load

from ...models.shared.contract import AttentionModel
from ..core.errors import InputError
from ..core.settings import Experiment, unswept
from ..core.workspace import Workspace
from ..datasets.shards import MANIFEST, Shards
from ..params.plugins import find_plugins
from ..training.learner import starting_model
from ..training.output import read_chosen, read_weights
from ..training.records import AGAIN, Record
from ..training.runs import Run
from ..training.task import Task

_ONE_GENERATOR = Lock()  # threads share torch's, from which a new model draws its weights


class StoredRun(NamedTuple):
    """It can go to a worker."""

    run: Run
    weights: bytes

    def open_model(self, task: Task, device: torch.device) -> AttentionModel[Any, Any]:
        with _ONE_GENERATOR:
            model = task.build_model().to(device)
        try:
            model.load_state_dict(load(self.weights))
        except RuntimeError as error:
            cause = "its weights do not fit the model that today's code builds"
            raise InputError(f"{self.run.name} is out of date: {cause}. {AGAIN}") from error
        return model.eval()

    def open_untrained(self, task: Task, device: torch.device) -> AttentionModel[Any, Any]:
        """At the weights from which it started."""
        with _ONE_GENERATOR:
            return starting_model(task, self.run.seed, device).eval()


class TrainedRuns:
    """The chosen runs of one case of an experiment. It opens them on the CPU."""

    def __init__(self, workspace: Workspace, experiment: Experiment, shards: Shards) -> None:
        self.experiment, self.shards = experiment, shards
        self.folder = workspace.runs(experiment.name)
        digests = {shards.digest, shards.manifest_digest, *_earlier_manifests(workspace, shards)}
        self.records = [x for x in read_chosen(self.folder) if x.shards_digest in digests]
        if not self.records:
            cause = "out of date: these runs were trained on other shards"
            raise InputError(f"{self.folder}: {cause}. {AGAIN}")
        # Code comes from the workspace alone, never from runs, which a remote may have supplied.
        self.plugins = find_plugins(workspace, experiment)

    def open_task(self, record: Record) -> Task:
        return self._run(record).open_task(self.shards, torch.device("cpu"))

    def open_model(self, record: Record, task: Task) -> AttentionModel[Any, Any]:
        return self.read(record).open_model(task, torch.device("cpu"))

    def read(self, record: Record) -> StoredRun:
        return StoredRun(self._run(record), read_weights(self.folder, record))

    def _run(self, record: Record) -> Run:
        return record.as_run(self.experiment.train, self.plugins.get(unswept(record.variant)))


def _earlier_manifests(workspace: Workspace, shards: Shards) -> Iterator[str]:
    """Format 1 names its shards by their manifest. These held the same data as today's."""
    for file in workspace.manifests.glob(f"*/{MANIFEST}"):
        with suppress(InputError):  # another study's
            if Shards(file.parent, Path(), type(shards.info)).digest == shards.digest:
                yield file.parent.name
