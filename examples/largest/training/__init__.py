import torch
from numpy.random import Generator
from torch import Tensor, nn

import sdc
from sdc.models.shared.mechanisms import BY_NAME, Mechanism
from sdc.tasks.settings import method_of
from sdc.tasks.shard.reader import Columns, Shards
from sdc.tasks.studies.interface import Batch
from sdc.tasks.train.classifier import ClassifierTask
from sdc.tasks.train.runs import Run


class Model(sdc.AttentionModel):
    def __init__(self, mechanism: Mechanism) -> None:
        super().__init__()
        self.mechanism, self.focus, self.classify = mechanism, nn.Linear(2, 1), nn.Linear(2, 2)

    def encode(self, inputs: Tensor) -> Tensor:
        return inputs

    def decode(self, encoded: Tensor, attention: Tensor | None = None) -> sdc.Output:
        if attention is None:
            attention = self.mechanism(self.focus(encoded).mT, None)
        logits = self.classify((attention @ encoded)[:, 0])
        return sdc.Output(logits, attention, torch.ones_like(attention, dtype=torch.bool))


class Task(ClassifierTask):
    def __init__(self, run: Run, shards: Shards, device: torch.device) -> None:
        self.device, (self.about, self.mechanism) = device, BY_NAME[method_of(run.variant)]

    def build_model(self) -> Model:
        return Model(self.mechanism)

    def collate(self, split: str, rows: Columns, random: Generator | None = None) -> Batch:
        own = {name: torch.tensor(column, device=self.device) for name, column in rows.items()}
        return Batch(own["segments"], own["label"], own["evidence"].float())


open_task = Task
