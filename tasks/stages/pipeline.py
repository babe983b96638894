"""From a stage's name in dvc.yaml to its work. Each imports only its own libraries."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from ..cite.settings import CiteSettings
from ..core.display import Display
from ..core.errors import InputError, unknown
from ..core.process import prepare_process
from ..core.workspace import FINGERPRINT, OUTPUTS, Stage, Workspace
from ..params.load import load_params
from ..stored.activity import at_work
from ..stored.origin import SECTIONS, UNSTEADY, Origins, write_origin
from ..stored.outputs import protect, replacing
from ..studies import check_extra
from ..training.output import count_failed
from . import fingerprint


def run_stage(
    workspace: Workspace,
    stage: Stage,
    display: Display,
    planned: Sequence[Stage] | None = None,
    debug: bool = False,
) -> None:
    """`planned` are the stages still to come, if that is known. `debug` keeps to this thread."""
    if stage.kind not in (kinds := (FINGERPRINT.kind, *OUTPUTS)):
        raise InputError(unknown("stage", stage.kind, kinds))
    params = load_params(workspace)
    if debug:
        params = replace(params, compute=params.compute.in_one_process())
    origins, to_come = Origins(workspace, params), params.stages() if planned is None else planned
    if stage == FINGERPRINT:
        fingerprint.prepare(origins, to_come, display)
        if planned is None:
            if params.broken:  # or DVC would delete its shards, and then fail
                raise next(iter(params.broken.values()))
            if warning := fingerprint.upgrade_warning(origins, [*params.experiments]):
                display.note(warning)
        return
    if stage.kind == "download" and stage.name not in params.sources:
        raise InputError(f"params.yaml: {unknown('source', stage.name, params.sources)}")
    made_from = origins.current(stage)
    with at_work(workspace, stage):
        is_steady = make_output(origins, stage, display, debug)
    # DVC reads the fingerprint again now. It must be that of the code that ran, whatever was
    # edited since; and one that never comes back, if the stage is to be tried again.
    failed = stage.kind == "train" and count_failed(workspace.output(stage)) > 0
    fingerprint.write_fingerprint(workspace, stage, made_from, failed or not is_steady)
    protect(workspace, to_come, display)  # the user may have added files meanwhile


def make_output(origins: Origins, stage: Stage, display: Display, debug: bool = False) -> bool:
    """Return whether the user's files stayed as they were. If not, the output is out of date."""
    prepare_process()
    stamps = origins.stamps(stage)
    origin = origins.of_new_output(stage) if stage.kind in (*SECTIONS, "audit") else None
    with replacing(origins.workspace, stage, display) as folder:
        _fill(origins, stage, folder, display, debug)
        touched = [key for key, x in origins.stamps(stage).items() if x != stamps[key]]
        if origin:
            own = origin[stage.kind] | dict.fromkeys(touched, UNSTEADY)
            write_origin(folder, stage, origin | {stage.kind: own})
    if touched:
        display.note("Its files changed while it read them, so the next run will do it again.")
    return not touched


def _fill(origins: Origins, stage: Stage, folder: Path, display: Display, debug: bool) -> None:
    workspace, params = origins.workspace, origins.params
    if stage.kind == "download":
        from .download import download

        return download(workspace, stage.name, params.sources[stage.name], folder, display)
    if stage.kind == "report":
        from .report import report

        return report(origins, folder)
    if stage.kind != "shard" and not params.compute.address:
        from ..core.device import check_gpu

        check_gpu(params.compute.gpu, display)
    if stage.kind == "audit" and isinstance(
        own := params.audit_or_citing(stage.name), CiteSettings
    ):
        from ..audit.checks import require

        require("sentencex", "transformers")
        from .cite_stage import cite_stage

        return cite_stage(origins, stage.name, own, folder, display, debug)
    if stage.kind == "audit":
        from .audit_stage import audit_stage

        return audit_stage(origins, stage.name, folder, display, debug)
    experiment = params.experiment(stage.name)
    if stage.kind == "train":
        from .train import train

        earlier = fingerprint.earlier_machine(origins, stage)
        return train(workspace, experiment, params.compute, folder, display, earlier, debug)
    check_extra(experiment.study)
    experiment.score.check_installed()
    if stage.kind == "shard":
        from .shard import shard

        devices: dict[str, Any] = {"may_use_gpu": params.compute.gpu is not False}
        if params.compute.address and devices["may_use_gpu"]:
            from .shard_cluster import place_on_cluster

            where = workspace, params.compute, display
            devices["place_on_cluster"] = partial(place_on_cluster, *where)
        return shard(workspace, experiment, folder, display, **devices)
    from .score import score

    return score(workspace, experiment, params.compute, folder, display)
