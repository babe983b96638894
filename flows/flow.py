"""The Prefect flow: a task for each DVC stage."""

import json
import logging
import os
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from prefect import flow, get_run_logger, task
from prefect.artifacts import create_table_artifact
from prefect.cache_policies import NO_CACHE
from prefect.futures import wait
from prefect.logging.handlers import PrefectConsoleHandler

from ..tasks.core.errors import SdcError
from ..tasks.core.results import Results
from ..tasks.core.workspace import FINGERPRINT, Stage, Workspace
from ..tasks.params.load import expand_groups, prepare_params
from ..tasks.report.study import headline
from ..tasks.report.tables import interval_note, overview_table
from ..tasks.stored.origin import Origins
from . import steps
from .checks import check_disk, check_storage, exclusive, raise_for_failed_runs
from .dvc import Dvc
from .in_process import DvcHere
from .log import log_to_file
from .plan import plan_stages, restore_runs
from .server import SERVED_VARIABLE
from .terminal import Terminal

AUDITS_AT_ONCE = 4  # each holds its model in this machine's memory


@flow(name="sdc", persist_result=False)
def full(
    experiments: list[str] | None = None,
    overrides: list[str] | dict[str, Any] | None = None,
    push: bool = False,
    pull: bool = True,
    rescore: bool = False,
    workspace: str | None = None,
) -> None:
    """Bring experiments and audits up to date, from download to report.

    Args:
        experiments: Names in params.yaml, presets or groups. By default, all that params.yaml has.
        overrides: Edits to params.yaml, as KEY=VALUE texts or as a mapping.
        push: Send the outputs and the run cache to the remote afterwards.
        pull: Take what the remote has before computing it.
        rescore: Score and report the stored runs with today's code, and train nothing.
        workspace: The one that the run is meant for. `sdc serve` sets it.
    """
    if workspace != (served := os.environ.get(SERVED_VARIABLE)):
        raise SdcError(f"this run is meant for {workspace}, and reached {served}. It was not run.")
    if isinstance(overrides, dict):
        overrides = [f"{key}={json.dumps(value)}" for key, value in overrides.items()]
    with exclusive(here := Workspace.find()):
        log_to_file(here, PrefectConsoleHandler)
        logger = get_run_logger()
        names, lacking = expand_groups(here, experiments or [])
        if lacking:
            logger.warning("Left out, for want of their data: %s", ", ".join(lacking))
        params = prepare_params(here, names, overrides or [])
        pull = check_storage(here, params.compute, push, pull) and pull
        if rescore:
            restore_runs(Dvc(here, Terminal()), params.split(names)[0], pull)
        plan = plan_stages(Origins(here, params), names, rescore)
        for note in filter(None, [*plan.notes, plan.warning]):
            logger.warning(note)
        check_disk(here, to_come := plan.stages)
        for wave in _in_waves([FINGERPRINT, *plan.stages], bool(params.compute.address)):
            to_come = [stage for stage in to_come if stage not in wave]
            runs = {x: reproduce.with_options(name=x.kind, task_run_name=str(x)) for x in wave}
            if len(wave) == 1:
                runs[wave[0]](here, wave[0], to_come, pull)
                continue
            futures = [run.submit(here, x, to_come, pull, alone=False) for x, run in runs.items()]
            wait(futures)
            for future in futures:
                future.result()
        origins = Origins(here, params)
        for name in plan.names:
            _publish_table(origins.results(name))
        if push:
            push_outputs(here, plan.stages)
        if not rescore:
            raise_for_failed_runs(here, plan.names)


def _in_waves(stages: list[Stage], on_cluster: bool) -> Iterator[list[Stage]]:
    """On a cluster, audits run side by side. One machine is filled by one audit's slices."""
    for kind, alike in groupby(stages, lambda stage: stage.kind):
        own, width = [*alike], AUDITS_AT_ONCE if on_cluster and kind == "audit" else 1
        yield from (own[start : start + width] for start in range(0, len(own), width))


@task(cache_policy=NO_CACHE, persist_result=False)  # DVC owns staleness
def reproduce(
    workspace: Workspace, stage: Stage, to_come: list[Stage], pull: bool, alone: bool = True
) -> None:
    terminal = Terminal(speaker="" if alone else str(stage))
    display = _Logged(terminal, get_run_logger())
    kind = DvcHere if stage.kind == "download" else Dvc  # only a library call can link its files
    dvc = kind(workspace, display, "stage" if alone else str(stage))
    display.logger.info("\n".join(steps.reproduce(dvc, terminal, stage, to_come, pull)))


@task(name="push", task_run_name="push", cache_policy=NO_CACHE, persist_result=False)
def push_outputs(workspace: Workspace, stages: list[Stage]) -> None:
    terminal = Terminal()
    steps.push(Dvc(workspace, _Logged(terminal, get_run_logger())), terminal, stages)


def _publish_table(results: Results) -> None:
    header, rows = overview_table(results)
    units = f"In %, with {interval_note(results)}."
    create_table_artifact(
        [dict(zip(header, row, strict=True)) for row in rows],
        key=f"results-{results.name.lower().replace('_', '-')}",
        description=" ".join(filter(None, [results.notice, headline(results), units])),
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
