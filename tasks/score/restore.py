"""Bring a trained run back to life."""

from typing import Any

import torch
from safetensors.torch import load

from ...models.shared.contract import AttentionModel
from ..errors import InputError
from ..plugins.find import find_plugins
from ..settings import Experiment
from ..shard.reader import Shards
from ..studies import STUDIES
from ..studies.interface import Task
from ..train.output import read_chosen, read_weights
from ..train.records import AGAIN, Record
from ..workspace import Workspace


class TrainedRuns:
    """The chosen runs of one case of an experiment."""

    def __init__(
        self, workspace: Workspace, experiment: Experiment, shards: Shards, device: torch.device
    ) -> None:
        self.experiment, self.shards, self.device = experiment, shards, device
        self.folder = workspace.runs(experiment.name)
        self.records = [x for x in read_chosen(self.folder) if x.shards_digest == shards.digest]
        if not self.records:
            raise InputError(f"{self.folder}: these runs were trained on other shards. {AGAIN}")
        # Code comes from the workspace alone, never from runs, which a remote may have supplied.
        self.plugins = find_plugins(workspace, experiment)

    def open_task(self, record: Record) -> Task:
        run = record.as_run(self.experiment.train, self.plugins.get(record.variant))
        return STUDIES[record.study].training.open_task(run, self.shards, self.device)

    def open_model(self, record: Record, task: Task) -> AttentionModel[Any, Any]:
        model = task.build_model().to(self.device)
        model.load_state_dict(load(read_weights(self.folder, record)))
        return model.eval()
