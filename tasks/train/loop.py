"""The training loop of every study. It knows nothing of Ray, DVC or Prefect."""

import math
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

import torch
from safetensors import SafetensorError

from ..shard.reader import Shards
from ..studies import STUDIES
from .checkpoint import Position, dump_checkpoint, dump_weights, load_checkpoint
from .evaluate import validate
from .feed import Feed, Step
from .records import Record, make_record
from .runs import Run
from .store import RunStore
from .team import Team

CURVE_POINTS = 50  # validation is measured about this many times in a run


@dataclass(frozen=True, kw_only=True)
class Site:
    """Where runs train, and with whom."""

    shards: Shards
    store: RunStore
    device: torch.device
    team: Team = field(default_factory=Team)
    checkpoint_seconds: float = 60.0
    on_step: Callable[[Run, float], None] = lambda run, share_done: None


def train(runs: Sequence[Run], site: Site) -> list[Record]:
    """Finish each run, from its checkpoint if it has one, and put it in the store."""
    return [Trainer(run, site).fit() for run in runs]


class Trainer:
    def __init__(self, run: Run, site: Site) -> None:
        self.run, self.site, self.settings = run, site, run.settings
        self.task = STUDIES[run.study].training.open_task(run, site.shards, site.device)
        self.feed = Feed(site.shards, run.settings, run.seed, site.team)
        torch.manual_seed(run.seed)
        self.model = self.task.build_model().to(site.device)
        self.optimiser = torch.optim.Adam(self.model.parameters(), run.hyper["lr"], fused=True)
        self.position = Position()
        if checkpoint := site.store.read_checkpoint(run.key):
            with suppress(SafetensorError):  # a damaged one costs its progress, not the run
                self.position = load_checkpoint(checkpoint, self.model, self.optimiser)
        self.last_saved = time.monotonic()

    def fit(self) -> Record:
        position, settings = self.position, self.settings
        curve_interval = math.ceil(settings.epochs / CURVE_POINTS)
        while True:
            loss = self.train_epoch()
            if not math.isfinite(loss):
                return self._finish(diverged="training loss")
            fitted = settings.stop_loss is not None and loss <= settings.stop_loss
            last = fitted or position.epoch == settings.epochs
            if last or position.epoch == 1 or position.epoch % curve_interval == 0:
                validation = validate(self.model, self.task, self.site.shards, self.site.team)
                if not math.isfinite(validation.loss):
                    return self._finish(diverged="validation loss")
                measured = {f"validation_{name}": x for name, x in validation._asdict().items()}
                position.curve.append({"epoch": position.epoch, "train_loss": loss, **measured})
            if last:
                return self._finish()

    def train_epoch(self) -> float:
        """Train to the end of the current epoch, and return its mean loss."""
        position, site = self.position, self.site
        self.model.train()
        # Summed on the device, so that a step does not wait for it.
        loss_sum = torch.tensor(position.loss_sum, device=site.device)
        for step in self.feed.batches(position.epoch, position.step):
            loss_sum += self.train_step(step)
            position.step += 1
            if site.team.leads and time.monotonic() - self.last_saved >= site.checkpoint_seconds:
                position.loss_sum = loss_sum.item()
                self._save_checkpoint()
            site.on_step(self.run, self._share_done())
        position.epoch, position.step, position.loss_sum = position.epoch + 1, 0, 0.0
        return loss_sum.item() / self.feed.size

    def train_step(self, step: Step) -> torch.Tensor:
        """Learn from one global batch, and return the sum of its losses."""
        team = self.site.team
        if team.size > 1:  # dropout must differ between workers, and be the same after a resume
            where = (self.run.seed, self.position.epoch, self.position.step, team.rank)
            torch.manual_seed(hash(where))
        self.optimiser.zero_grad()
        if step.rows is None:
            loss = torch.zeros((), device=self.site.device)
        else:
            batch = self.task.collate("train", step.rows, step.random)
            loss = self.task.loss(self.model, batch).sum()
            (loss / step.size).backward()
        loss = team.sum_gradients(self.model, loss.detach())
        self.optimiser.param_groups[0]["lr"] = self._learning_rate()
        self.optimiser.step()
        return loss

    def _share_done(self) -> float:
        return (self.position.epoch + self.position.step / self.feed.steps) / self.settings.epochs

    def _learning_rate(self) -> float:
        if self.settings.schedule == "constant":
            return self.run.hyper["lr"]
        return self.run.hyper["lr"] * (1 + math.cos(math.pi * self._share_done())) / 2

    def _save_checkpoint(self) -> None:
        checkpoint = dump_checkpoint(self.model, self.optimiser, self.position)
        self.site.store.write_checkpoint(self.run.key, checkpoint)
        self.last_saved = time.monotonic()

    def _finish(self, diverged: str | None = None) -> Record:
        epoch = self.position.epoch
        record = make_record(
            self.run,
            status="diverged" if diverged else "ok",
            reason=diverged and f"its {diverged} was not finite in epoch {epoch}",
            epochs=epoch,
            curve=self.position.curve,
            device=self.site.device,
            workers=self.site.team.size,
        )
        if self.site.team.leads:
            self.site.store.write_run(record, dump_weights(self.model))
        return record
