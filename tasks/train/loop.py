"""The training loop of every study. It knows nothing of Ray, DVC or Prefect."""

import math
import time
from bisect import bisect
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial

import torch
from torch import Tensor

from ..shard.reader import Shards
from ..studies import STUDIES
from .checkpoint import Position, dump_weights
from .evaluate import validate
from .feed import Feed, Step
from .gradients import Stacked, by_autograd
from .learner import Learner
from .process import prepare_process
from .records import Record, make_record
from .runs import Run, group_by
from .store import RunStore
from .team import Team

CURVE_POINTS = 50  # validation is measured about this many times in a run
COMPILE_STEPS = 20_000  # a shorter run would not win back the time spent compiling


@dataclass(frozen=True, kw_only=True)
class Site:
    """Where runs train, and with whom."""

    shards: Shards
    store: RunStore
    device: torch.device
    team: Team = field(default_factory=Team)
    checkpoint_seconds: float = 60.0
    on_step: Callable[[float], None] = lambda share_done: None


def train(runs: Sequence[Run], site: Site) -> list[Record]:
    """Finish each run, from its checkpoint if it has one, and put it in the store."""
    prepare_process()
    records = {}
    groups = group_alike(runs, site.shards) if site.team.size == 1 else [[run] for run in runs]
    for alike in groups:
        learners = [open_learner(run, site) for run in alike]
        for stack in group_by(learners, lambda x: (x.position.epoch, x.position.step)):
            records |= {record.key: record for record in Trainer(stack, site).fit()}
    return [records[run.key] for run in runs]


def open_learner(run: Run, site: Site) -> Learner:
    task = STUDIES[run.study].training.open_task(run, site.shards, site.device)
    learner = Learner(run, task, site.device)
    if checkpoint := site.store.read_checkpoint(run.key):
        learner.resume(checkpoint)
    return learner


def group_alike(runs: Sequence[Run], shards: Shards) -> list[list[Run]]:
    """The runs of each group can train as one stack."""

    def kind(run: Run) -> str:
        task = STUDIES[run.study].training.open_task(run, shards, torch.device("cpu"))
        return run.shape if task.stackable else run.key

    return group_by(runs, kind)


class Trainer:
    """Takes runs of one shape, which have come equally far, through the same steps."""

    def __init__(self, learners: Sequence[Learner], site: Site) -> None:
        first = learners[0]
        self.learners, self.site, self.settings = list(learners), site, first.run.settings
        self.feed = Feed(site.shards, self.settings, site.team)
        compiled = self.settings.compile
        if compiled is None:
            compiled = self.settings.epochs * self.feed.steps >= COMPILE_STEPS
        stacked = first.task.stackable and site.team.size == 1
        self.gradients = Stacked(first, compiled) if stacked else by_autograd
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

    def train_epoch(self) -> list[float]:
        """Train to the end of the current epoch, and return each run's mean loss."""
        site, positions = self.site, [x.position for x in self.learners]
        self.learners[0].model.train()
        # Summed on the device, so that a step does not wait for it.
        loss_sums = torch.tensor([x.loss_sum for x in positions], device=site.device)
        seeds = [x.run.seed for x in self.learners]
        started, steps = time.monotonic(), self.feed.steps - self.position.step
        for step in self.feed.batches(seeds, self.position.epoch, self.position.step):
            loss_sums.add_(self.train_step(step), alpha=step.size)
            for position in positions:
                position.step += 1
            if site.team.leads and time.monotonic() - self.last_saved >= site.checkpoint_seconds:
                self._save_checkpoints(loss_sums.tolist())
            site.on_step(self._share_done())
        for position in positions:
            position.epoch, position.step, position.loss_sum = position.epoch + 1, 0, 0.0
        losses = [loss_sum / self.feed.size for loss_sum in loss_sums.tolist()]
        self.step_seconds = (time.monotonic() - started) / steps / len(seeds) if steps else None
        return losses

    def train_step(self, step: Step) -> Tensor:
        """Learn from each run's global batch, and return their mean losses."""
        team, position = self.site.team, self.position
        if team.size > 1:  # dropout must differ between workers, and be the same after a resume
            seed = self.learners[0].run.seed
            torch.manual_seed(hash((seed, position.epoch, position.step, team.rank)))
        phase = bisect(self.learners[0].task.phase_starts, self._share_done())
        gradients = team.sum(self.gradients(self.learners, step, phase))
        for learner, gradient in zip(self.learners, gradients[:, :-1].unbind(), strict=True):
            learner.update(gradient, self._share_done())
        return gradients[:, -1]

    def _share_done(self) -> float:
        return (self.position.epoch + self.position.step / self.feed.steps) / self.settings.epochs

    def _save_checkpoints(self, loss_sums: list[float]) -> None:
        for learner, loss_sum in zip(self.learners, loss_sums, strict=True):
            learner.position.loss_sum = loss_sum
            self.site.store.write_checkpoint(learner.run.key, learner.checkpoint())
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
                validate, learner.model, learner.task, self.site.shards, self.site.team
            )
            validation = measure()
            if not math.isfinite(validation.loss):
                return self._finish(learner, diverged="validation loss")
            measured = {f"validation_{name}": x for name, x in validation._asdict().items()}
            if learner.task.watched:
                measured["train_accuracy"] = measure("train", learner.task.watched).accuracy
            learner.position.curve.append({"epoch": epoch, "train_loss": loss, **measured})
        return self._finish(learner) if last else None

    def _finish(self, learner: Learner, diverged: str | None = None) -> Record:
        epoch = learner.position.epoch
        record = make_record(
            learner.run,
            status="diverged" if diverged else "ok",
            reason=diverged and f"its {diverged} was not finite in epoch {epoch}",
            epochs=epoch,
            curve=learner.position.curve,
            device=self.site.device,
            workers=self.site.team.size,
            step_seconds=self.step_seconds if learner.task.timed else None,
        )
        if self.site.team.leads:
            self.site.store.write_run(record, dump_weights(learner.model))
        return record
