"""What a study's runs learn, and from what."""

from typing import Any, Literal, NamedTuple, Protocol

from numpy.random import Generator
from torch import Tensor
from torch.nn.functional import cross_entropy

from ...models.shared.contract import AttentionModel, Output
from ..datasets.shards import Columns

Role = Literal["control", "supervised"]  # of a variant that is a yardstick, and no contender


class Batch(NamedTuple):
    inputs: Any  # all that the model sees
    label: Tensor
    evidence: Any  # for `judge`; it must not reach the model


class Judgement(NamedTuple):
    evidence: Tensor  # [batch, queries, segments]
    label: Tensor  # [batch, queries]
    prediction: Tensor  # [batch, queries]
    correct: Tensor  # [batch, queries], the task's score from 0 to 1, or NaN if it is unknown
    loss: Tensor  # [batch, queries], without regularisers, so that runs can be compared
    asked: Tensor | None = None  # [batch, queries], if only some count for more than the loss


class Task(Protocol):
    """What one run learns, and from what. Subclass it for the defaults."""

    role: Role | None = None
    evaluation_batch_size: int = 128
    grid: tuple[int, int] | None = None  # rows and columns of the segments, if they lie on a grid
    # Whether runs can train as one computation: every tensor of a batch has a row for each example,
    # nothing is augmented, and the model has no buffers, dropout or branches on values.
    stackable: bool = False
    phase_starts: tuple[float, ...] = ()  # the shares of the training at which the loss changes
    timed: bool = False  # whether runs keep their time per step, and so are never the same twice
    curve_examples: int = 0  # training examples whose accuracy joins the learning curves

    def build_model(self) -> AttentionModel[Any, Any]: ...

    def initialise(self, model: Any) -> None:
        """Set starting weights from the training data, alike on every worker."""
        return

    def rate_factor(self, phase: int) -> float:
        return 1

    def has_batch_statistics(self) -> bool:
        """Whether an example's loss depends on its batch, and so on the number of workers."""
        return any(hasattr(module, "running_mean") for module in self.build_model().modules())

    def collate(self, split: str, rows: Columns, random: Generator | None = None) -> Batch:
        """Turn stored rows into a batch. `random` is given in training, for augmentation."""
        ...

    def loss(self, model: Any, batch: Batch, phase: int = 0) -> Tensor:
        """The training loss of each example, [batch]."""
        ...

    def judge(self, batch: Batch, output: Output) -> Judgement: ...


class ClassifierTask(Task):
    """One query, logits over classes, and cross-entropy. The evidence is [batch, segments]."""

    def loss(self, model: Any, batch: Batch, phase: int = 0) -> Tensor:
        return cross_entropy(model(batch.inputs).prediction, batch.label, reduction="none")

    def judge(self, batch: Batch, output: Output) -> Judgement:
        """A label past the model's classes is always wrong, and adds nothing to the loss."""
        logits, label = output.prediction, batch.label
        known, prediction = label.where(label < logits.shape[-1], -1), logits.argmax(-1)
        loss = cross_entropy(logits, known, ignore_index=-1, reduction="none")
        columns = batch.evidence, label, prediction, (prediction == label).float(), loss
        return Judgement(*(x[:, None] for x in columns))
