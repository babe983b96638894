"""The training loop of every study. It knows nothing of Ray, DVC or Prefect."""

import math
import time
from bisect import bisect
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial

import torch
from torch import Tensor

from ..core.device import flushing_denormals
from ..core.process import prepare_process
from ..datasets.shards import Shards
from .checkpoint import Position, dump_weights
from .evaluate import validate
from .feed import Feed, Step
from .learner import Learner, by_autograd
from .records import Curve, Record, make_record
from .runs import Run, group_by
from .store import RunStore
from .worker_group import WorkerGroup

CURVE_POINTS = 50  # validation is measured about this many times in a run


@dataclass(frozen=True, kw_only=True)
class TrainingContext:
    """Where runs train, and with whom."""

    shards: Shards
    store: RunStore
    device: torch.device
    group: WorkerGroup = field(default_factory=WorkerGroup)
    checkpoint_seconds: float = 60.0
    on_step: Callable[[float], None] = lambda share_done: None
    on_validation: Callable[[Run, Curve], None] = lambda run, curve: None


def train(runs: Sequence[Run], context: TrainingContext) -> list[Record]:
    """Finish each run, from its checkpoint if it has one, and put it in the store."""
    prepare_process()
    records = {}
    groups = (
        group_alike(runs, context.shards) if context.group.size == 1 else [[run] for run in runs]
    )
    for alike in groups:
        learners = [open_learner(run, context) for run in alike]
        for stack in group_by(learners, lambda x: (x.position.epoch, x.position.step)):
            records |= {record.key: record for record in Trainer(stack, context).fit()}
    return [records[run.key] for run in runs]


def open_learner(run: Run, context: TrainingContext) -> Learner:
    task = run.open_task(context.shards, context.device)
    learner = Learner(run, task, context.device)
    if checkpoint := context.store.read_checkpoint(run.key):
        learner.resume(checkpoint)
    return learner


def group_alike(runs: Sequence[Run], shards: Shards) -> list[list[Run]]:
    """The runs of each group can train as one stack."""

    def kind(run: Run) -> str:
        task = run.open_task(shards, torch.device("cpu"))
        return run.shape if task.stackable else run.key

    return group_by(runs, kind)


class Trainer:
    """Takes runs of one shape, which have come equally far, through the same steps."""

    def __init__(self, learners: Sequence[Learner], context: TrainingContext) -> None:
        first = learners[0]
        self.learners, self.context, self.settings = list(learners), context, first.run.settings
        self.feed = Feed(context.shards, self.settings, context.group)
        self.gradients = by_autograd
        if first.task.stackable and context.group.size == 1:
            from .stacks import Stacked  # only a stack needs torch's private names

            self.gradients = Stacked(learners, self.settings.epochs * self.feed.steps)
        self.last_saved = time.monotonic()
        self.step_seconds: float | None = None  # in the last epoch, for each run

    @property
    def position(self) -> Position:
        return self.learners[0].position

    def fit(self) -> Iterator[Record]:
        """Give each run's record as it ends and leaves the stack."""
        while self.learners:
            for learner, loss in zip(list(self.learners), self.train_epoch(), strict=True):
                if record := self._close_epoch(learner, loss):
                    self.learners.remove(learner)
                    yield record

    @flushing_denormals()
    def train_epoch(self) -> list[float]:
        """Train to the end of the current epoch, and return each run's mean loss."""
        context, positions = self.context, [x.position for x in self.learners]
        self.learners[0].model.train()
        # Summed on the device, so that a step does not wait for it.
        loss_sums = torch.tensor([x.loss_sum for x in positions], device=context.device)
        seeds = [x.run.seed for x in self.learners]
        started, steps = time.monotonic(), self.feed.steps - self.position.step
        for step in self.feed.batches(seeds, self.position.epoch, self.position.step):
            loss_sums.add_(self.train_step(step), alpha=step.size)
            for position in positions:
                position.step += 1
            if (
                context.group.is_leader
                and time.monotonic() - self.last_saved >= context.checkpoint_seconds
            ):
                self._save_checkpoints(loss_sums.tolist())
            context.on_step(self._share_done())
        for position in positions:
            position.epoch, position.step, position.loss_sum = position.epoch + 1, 0, 0.0
        losses = [loss_sum / self.feed.size for loss_sum in loss_sums.tolist()]
        self.step_seconds = (time.monotonic() - started) / steps / len(seeds) if steps else None
        return losses

    def train_step(self, step: Step) -> Tensor:
        """Learn from each run's global batch, and return their mean losses."""
        group, position = self.context.group, self.position
        if group.size > 1:  # dropout must differ between workers, and be the same after a resume
            seed = self.learners[0].run.seed
            torch.manual_seed(hash((seed, position.epoch, position.step, group.rank)))
        phase = bisect(self.learners[0].task.phase_starts, self._share_done())
        gradients = group.sum(self.gradients(self.learners, step, phase))
        for learner, gradient in zip(self.learners, gradients[:, :-1].unbind(), strict=True):
            learner.update(gradient, self._share_done())
        return gradients[:, -1]

    def _share_done(self) -> float:
        return (self.position.epoch + self.position.step / self.feed.steps) / self.settings.epochs

    def _save_checkpoints(self, loss_sums: list[float]) -> None:
        for learner, loss_sum in zip(self.learners, loss_sums, strict=True):
            learner.position.loss_sum = loss_sum
            self.context.store.write_checkpoint(learner.run.key, learner.checkpoint())
        self.last_saved = time.monotonic()

    def _close_epoch(self, learner: Learner, loss: float) -> Record | None:
        """Validate if it is time to, and give the run's record if it has ended."""
        epoch, settings = learner.position.epoch, self.settings
        if not math.isfinite(loss):
            return self._finish(learner, diverged="training loss")
        in_last_phase = (epoch - 1) / settings.epochs >= max(learner.task.phase_starts, default=0)
        fitted = in_last_phase and settings.stop_loss is not None and loss <= settings.stop_loss
        last = fitted or epoch == settings.epochs
        if last or epoch == 1 or epoch % math.ceil(settings.epochs / CURVE_POINTS) == 0:
            measure = partial(
                validate, learner.model, learner.task, self.context.shards, self.context.group
            )
            validation = measure()
            if not math.isfinite(validation.loss):
                return self._finish(learner, diverged="validation loss")
            measured = {f"validation_{name}": x for name, x in validation._asdict().items()}
            if learner.task.curve_examples:
                measured["train_accuracy"] = measure("train", learner.task.curve_examples).accuracy
            learner.position.curve.append({"epoch": epoch, "train_loss": loss, **measured})
            self.context.on_validation(learner.run, learner.position.curve)
        return self._finish(learner) if last else None

    def _finish(self, learner: Learner, diverged: str | None = None) -> Record:
        epoch = learner.position.epoch
        record = make_record(
            learner.run,
            status="diverged" if diverged else "ok",
            reason=diverged and f"its {diverged} was not finite in epoch {epoch}",
            epochs=epoch,
            curve=learner.position.curve,
            device=self.context.device,
            workers=self.context.group.size,
            step_seconds=self.step_seconds if learner.task.timed else None,
        )
        if self.context.group.is_leader:
            self.context.store.write_run(record, dump_weights(learner.model))
        return record
