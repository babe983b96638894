import torch
from numpy.random import Generator
from torch import Tensor, nn

from sdc import study


class Model(study.AttentionModel):
    def __init__(self, mechanism: study.Mechanism) -> None:
        super().__init__()
        self.mechanism, self.focus, self.classify = mechanism, nn.Linear(2, 1), nn.Linear(2, 2)

    def encode(self, inputs: Tensor) -> Tensor:
        return inputs

    def decode(self, encoded: Tensor, attention: Tensor | None = None) -> study.Output:
        if attention is None:
            attention = self.mechanism(self.focus(encoded).mT, None)
        logits = self.classify((attention @ encoded)[:, 0])
        return study.Output(logits, attention, torch.ones_like(attention, dtype=torch.bool))


class Task(study.ClassifierTask):
    def __init__(self, run: study.Run, shards: study.Shards, device: torch.device) -> None:
        self.device, self.mechanism = device, study.MECHANISMS[study.method_of(run.variant)]

    def build_model(self) -> Model:
        return Model(self.mechanism)

    def collate(
        self, split: str, rows: study.Columns, random: Generator | None = None
    ) -> study.Batch:
        own = {name: torch.tensor(column, device=self.device) for name, column in rows.items()}
        return study.Batch(own["segments"], own["label"], own["evidence"].float())


open_task = Task
