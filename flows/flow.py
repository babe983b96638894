"""The Prefect flow: a task for each DVC stage."""

import json
import logging
import time
from dataclasses import dataclass
from typing import Any

from prefect import flow, get_run_logger, task
from prefect.artifacts import create_table_artifact
from prefect.cache_policies import NO_CACHE

from ..tasks.errors import InputError
from ..tasks.params.load import expand_groups, prepare_params
from ..tasks.report.findings import headline
from ..tasks.report.tables import overview_table
from ..tasks.score.results import Results
from ..tasks.shard.reader import MANIFEST, Shards
from ..tasks.storage import LocalFolder
from ..tasks.train.output import count_failed, keep_in_store
from ..tasks.train.store import RunStore
from ..tasks.workspace import Workspace
from .checks import check_storage, exclusive, raise_for_failed_runs
from .dvc import Dvc
from .plan import Stage, plan_stages
from .server import log_to_file
from .terminal import Terminal, duration


@flow(name="sdc", persist_result=False)
def full(
    experiments: list[str] | None = None,
    overrides: list[str] | dict[str, Any] | None = None,
    push: bool = False,
    pull: bool = True,
) -> None:
    """Bring experiments up to date, from download to report.

    Args:
        experiments: Names in params.yaml, presets or groups. By default, all that params.yaml has.
        overrides: Edits to params.yaml, as KEY=VALUE texts or as a mapping.
        push: Send the outputs and the run cache to the remote afterwards.
        pull: Take what the remote has before computing it.
    """
    workspace = Workspace.find()
    if isinstance(overrides, dict):
        overrides = [f"{key}={json.dumps(value)}" for key, value in overrides.items()]
    with exclusive(workspace):
        log_to_file(workspace)
        names, lacking = expand_groups(workspace, experiments or [])
        if lacking:
            get_run_logger().warning("Left out, for want of their data: %s", ", ".join(lacking))
        params = prepare_params(workspace, names, overrides or [])
        names = names or [*params.experiments]
        pull = check_storage(workspace, params.compute, push, pull) and pull
        stages = plan_stages(params, names)
        for stage in stages:
            reproduce.with_options(name=stage.kind, task_run_name=str(stage))(
                workspace, stage, pull
            )
        for name in names:
            _publish_table(Results(workspace.results(name)))
        if push:
            push_outputs(workspace, stages)
        raise_for_failed_runs(workspace, names)


@task(cache_policy=NO_CACHE, persist_result=False)  # DVC owns staleness
def reproduce(workspace: Workspace, stage: Stage, pull: bool) -> None:
    started, retry = time.monotonic(), False
    with Terminal() as terminal:
        terminal.say(str(stage), style="bold")
        display = _Logged(terminal, get_run_logger())
        if stage.kind == "shard":
            _mention_damage(workspace, stage.name, display)
        if stage.kind == "train":
            # Pulled runs are in no store yet, and DVC is about to delete them.
            keep_in_store(workspace.runs(stage.name), RunStore(LocalFolder(workspace.store)))
            # DVC would take a stage with failed runs as done; the store spares the others.
            retry = count_failed(workspace.runs(stage.name)) > 0
        outcome = Dvc(workspace, display).reproduce(str(stage), force=retry, pull=pull)
    display.logger.info("\n".join(outcome.lines))
    elapsed = duration(time.monotonic() - started)
    display.note(f"done in {elapsed}" if outcome.worked else "up to date")


@task(name="push", task_run_name="push", cache_policy=NO_CACHE, persist_result=False)
def push_outputs(workspace: Workspace, stages: list[Stage]) -> None:
    terminal = Terminal()
    terminal.say("push", style="bold")
    display = _Logged(terminal, get_run_logger())
    outcome = Dvc(workspace, display).call("push", "--run-cache", *map(str, stages))
    display.note(" ".join(outcome.lines[-1:]))


def _publish_table(results: Results) -> None:
    header, rows = overview_table(results)
    create_table_artifact(
        [dict(zip(header, row, strict=True)) for row in rows],
        key=f"results-{results.name.lower().replace('_', '-')}",
        description=f"{headline(results)} In %, with 95% intervals over seeds.",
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
    for manifest in workspace.shards(experiment).rglob(MANIFEST):
        try:
            Shards(manifest.parent, workspace.private).verify()
        except InputError as error:
            display.note(f"warning: {error}")
