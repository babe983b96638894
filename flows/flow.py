"""The Prefect flow: a task for each DVC stage."""

import logging
import time
from collections.abc import Sequence
from dataclasses import dataclass

from prefect import flow, get_run_logger, task
from prefect.cache_policies import NO_CACHE

from ..tasks.errors import InputError
from ..tasks.params.load import load_params
from ..tasks.shard.reader import MANIFEST, Shards
from ..tasks.train.output import count_failed
from ..tasks.workspace import Workspace
from .dvc import Dvc
from .plan import Stage, plan_stages
from .terminal import Terminal, duration


@flow(name="sdc", persist_result=False)
def run_experiments(experiments: Sequence[str]) -> None:
    workspace = Workspace.find()
    for stage in plan_stages(load_params(workspace), experiments):
        reproduce.with_options(name=stage.kind, task_run_name=str(stage))(workspace, stage)


@task(cache_policy=NO_CACHE, persist_result=False)  # DVC owns staleness
def reproduce(workspace: Workspace, stage: Stage) -> None:
    started = time.monotonic()
    with Terminal() as terminal:
        terminal.say(str(stage), style="bold")
        display = _Logged(terminal, get_run_logger())
        if stage.kind == "shard":
            _mention_damage(workspace, stage.name, display)
        # DVC would keep a stage with failed runs as done; the store spares the others.
        retry = stage.kind == "train" and count_failed(workspace.runs(stage.name)) > 0
        outcome = Dvc(workspace, display).reproduce(str(stage), force=retry)
    display.logger.info("\n".join(outcome.lines))
    display.note(
        f"done in {duration(time.monotonic() - started)}" if outcome.worked else "up to date"
    )


@dataclass(frozen=True)
class _Logged:
    """Shows notes in the terminal and in the task's log."""

    terminal: Terminal
    logger: logging.Logger | logging.LoggerAdapter

    def note(self, text: str) -> None:
        self.terminal.note(text)
        self.logger.info(text)

    def progress(self, label: str, done: float, total: float) -> None:
        self.terminal.progress(label, done, total)


def _mention_damage(workspace: Workspace, experiment: str, display: _Logged) -> None:
    """DVC replaces a damaged shard without a word, but the user should know of it."""
    folder = workspace.shards(experiment)
    if (folder / MANIFEST).exists():
        try:
            Shards(folder, workspace.private).verify()
        except InputError as error:
            display.note(f"warning: {error}")
