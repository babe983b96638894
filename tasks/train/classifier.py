"""What the tasks of all classifiers share: one query, logits over classes, and cross-entropy."""

from typing import Any

from torch import Tensor
from torch.nn.functional import cross_entropy

from ...models.shared.contract import Output
from ..studies.interface import Batch, Judgement, Task


class ClassifierTask(Task):
    """A batch's evidence is [batch, segments]."""

    def loss(self, model: Any, batch: Batch, phase: int = 0) -> Tensor:
        return cross_entropy(model(batch.inputs).prediction, batch.label, reduction="none")

    def judge(self, batch: Batch, output: Output) -> Judgement:
        """A label past the model's classes is always wrong, and adds nothing to the loss."""
        logits, label = output.prediction, batch.label
        known, prediction = label.where(label < logits.shape[-1], -1), logits.argmax(-1)
        loss = cross_entropy(logits, known, ignore_index=-1, reduction="none")
        columns = batch.evidence, label, prediction, (prediction == label).float(), loss
        return Judgement(*(x[:, None] for x in columns))
