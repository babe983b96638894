"""Which stages a run needs."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import NamedTuple

from ..tasks.core.errors import InputError
from ..tasks.core.workspace import Stage
from ..tasks.params.schema import Params, source_at
from ..tasks.stages.fingerprint import upgrade_warning
from ..tasks.stored.origin import Origins
from .dvc import Dvc, DvcError


class Plan(NamedTuple):
    names: list[str]  # of the experiments
    stages: list[Stage]
    notes: list[str]  # on the experiments that are left out
    warning: str | None = None  # that an upgrade is about to retrain

    @property
    def audits(self) -> list[str]:
        return [stage.name for stage in self.stages if stage.kind == "audit"]


def plan_stages(origins: Origins, asked: Sequence[str], rescore: bool) -> Plan:
    params = origins.params
    names, audits = params.split(asked)
    notes = [] if asked else [f"Left out {name}: {x}" for name, x in params.broken.items()]
    plan = Plan(names, params.stages([*names, *audits]), notes, upgrade_warning(origins, names))
    return _only_rescore(origins, plan) if rescore else plan


def _only_rescore(origins: Origins, plan: Plan) -> Plan:
    """Only for experiments whose runs still answer to their settings."""
    causes = {}
    for name in plan.names:
        if not origins.workspace.runs(name).exists():
            causes[name] = "it has no runs"
        elif changes := origins.changes(Stage("train", name), with_code=False):
            causes[name] = f"its runs are out of date: {'; '.join(changes)}"
    notes = [*plan.notes, *(f"Left out {name}: {cause}." for name, cause in causes.items())]
    if not (names := [name for name in plan.names if name not in causes]):
        raise InputError(f"there is nothing to rescore. {' '.join(notes)}")
    return Plan(names, [*(Stage("score", name) for name in names), Stage("report")], notes)


def with_what_follows(params: Params, plan: Plan, stale: Collection[Stage]) -> list[Stage]:
    """The plan's stages that are stale, or that read what a stale one makes."""
    due = {*stale}
    for name in plan.names:
        source = Stage("download", source_at(params.experiments[name].data.path) or "")
        chain = [source, *(Stage(x, name) for x in ("shard", "train", "score"))]
        due |= {stage for place, stage in enumerate(chain) if due.intersection(chain[:place])}
    return [x for x in plan.stages if x in due or (due and x.kind == "report")]


def restore_runs(dvc: Dvc, names: Sequence[str], pull: bool) -> None:
    """Bring back the shards and runs that dvc.lock lists and the workspace lacks."""
    stages = (Stage(kind, name) for name in names for kind in ("shard", "train"))
    if lacking := [str(stage) for stage in stages if not dvc.workspace.output(stage).exists()]:
        with suppress(DvcError):  # `plan_stages` names what is still missing
            dvc.call("pull" if pull else "checkout", "--allow-missing", *lacking)
