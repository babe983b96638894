"""Where each experiment and audit of a workspace stands, and why."""

from typing import Literal, NamedTuple

from ..core.counts import counted
from ..core.errors import InputError
from ..core.files import read_json
from ..core.results import SUMMARY
from ..core.workspace import Stage
from ..training.output import count_failed
from .activity import is_at_work, last_failure
from .origin import Origins


class Status(NamedTuple):
    state: Literal["done", "due", "running", "failed", "out of date"]
    why: str = ""


def status_of(origins: Origins, name: str) -> Status:
    workspace, params = origins.workspace, origins.params
    if name in params.broken:
        return Status("failed", str(params.broken[name]))
    *stages, _ = params.stages([name])  # the report is everyone's
    for stage in stages:
        if is_at_work(workspace, stage):
            return Status("running", str(stage))
    try:
        status = _of_outputs(origins, stages)
    except InputError as error:
        status = Status("out of date", str(error))
    # A stage may have failed with settings that have since been taken back.
    for stage in () if status.state == "done" else stages:
        if cause := last_failure(workspace, stage):
            return Status("failed", f"the last try of {stage}: {cause}")
    return status


def _of_outputs(origins: Origins, stages: list[Stage]) -> Status:
    workspace, last = origins.workspace, stages[-1]
    if not (summary := workspace.output(last) / SUMMARY).exists():
        made = [x.kind for x in stages if x.kind != "download" and workspace.output(x).exists()]
        return Status("due", f"it got as far as {made[-1]}" if made else "it has not been run")
    read_json(summary)
    if changes := origins.changes(last):
        return Status("out of date", "; ".join(changes))
    if failed := count_failed(workspace.runs(last.name)):
        return Status("failed", f"{counted(failed, 'run[s]')} raised an error; see {workspace.log}")
    if last.kind == "score":
        return Status("done", origins.results(last.name).notice)
    return Status("done")
