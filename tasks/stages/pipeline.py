"""From a stage's name in dvc.yaml to its work. Each imports only its own libraries."""

import os
from collections.abc import Sequence
from pathlib import Path

from ..core.display import Display
from ..core.errors import InputError, unknown
from ..core.workspace import FINGERPRINT, OUTPUTS, Stage, Workspace
from ..params.load import load_params
from ..params.schema import Params
from ..stored.origin import SECTIONS, Origins, write_origin
from ..stored.outputs import protect, replacing
from ..studies import check_extra
from ..training.output import count_failed
from . import fingerprint

PLAN_VARIABLE = "SDC_PLAN"  # the stages that a flow has yet to run


def run_stage(workspace: Workspace, stage: Stage, display: Display) -> None:
    if stage.kind not in (kinds := (FINGERPRINT.kind, *OUTPUTS)):
        raise InputError(unknown("stage", stage.kind, kinds))
    params = load_params(workspace)
    origins = Origins(workspace, params)
    if stage == FINGERPRINT:
        fingerprint.prepare(origins, _to_come(params), display)
        if PLAN_VARIABLE not in os.environ:
            for error in params.broken.values():  # or DVC would delete its shards, and then fail
                raise error
            if warning := fingerprint.upgrade_warning(origins, [*params.experiments]):
                display.note(warning)
        return
    if stage.kind == "download" and stage.name not in params.sources:
        raise InputError(f"params.yaml: {unknown('source', stage.name, params.sources)}")
    made_from = origins.current(stage)
    make_output(origins, stage, display)
    # DVC reads the fingerprint again now. It must be that of the code that ran, whatever was
    # edited since; and one that never comes back, if failed runs are to be tried again.
    failed = stage.kind == "train" and count_failed(workspace.output(stage)) > 0
    fingerprint.write_fingerprint(workspace, stage, made_from, failed)
    protect(workspace, _to_come(params), display)  # the user may have added files meanwhile


def make_output(origins: Origins, stage: Stage, display: Display) -> None:
    origin = origins.of_new_output(stage) if stage.kind in (*SECTIONS, "audit") else None
    with replacing(origins.workspace, stage, display) as folder:
        _fill(origins, stage, folder, display)
        if origin:
            write_origin(folder, stage, origin)


def _fill(origins: Origins, stage: Stage, folder: Path, display: Display) -> None:
    workspace, params = origins.workspace, origins.params
    if stage.kind == "download":
        from .download import download

        return download(workspace, stage.name, params.sources[stage.name], folder, display)
    if stage.kind == "report":
        from .report import report

        return report(origins, folder)
    if stage.kind == "audit":
        from .audit_stage import audit_stage

        return audit_stage(origins, stage.name, folder, display)
    experiment = params.experiment(stage.name)
    if stage.kind == "train":
        from .train import train

        earlier = fingerprint.earlier_machine(origins, stage)
        return train(workspace, experiment, params.compute, folder, display, earlier)
    check_extra(experiment.study)
    experiment.score.check_installed()
    if stage.kind == "shard":
        from .shard import shard

        return shard(workspace, experiment, folder, display, params.compute.gpu is not False)
    from .score import score

    return score(workspace, experiment, params.compute, folder, display)


def _to_come(params: Params) -> Sequence[Stage]:
    """Under DVC alone, that may be any."""
    if (plan := os.environ.get(PLAN_VARIABLE)) is None:
        return params.stages()
    return [Stage(*name.split("@")) for name in plan.split()]
