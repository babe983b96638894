"""From a stage's name in dvc.yaml to its work. Each imports only its own libraries."""

from ..tasks.display import Display
from ..tasks.errors import InputError, unknown
from ..tasks.params.load import load_params
from ..tasks.studies import STUDIES
from ..tasks.workspace import Workspace

KINDS = ("download", "shard", "train", "score", "report")


def run_stage(workspace: Workspace, kind: str, name: str, display: Display) -> None:
    if kind not in KINDS:
        raise InputError(unknown("stage", kind, KINDS))
    params = load_params(workspace)
    section, noun = (
        (params.sources, "source") if kind == "download" else (params.experiments, "experiment")
    )
    if kind != "report" and name not in section:
        raise InputError(f"params.yaml: {unknown(noun, name, section)}")
    if kind in ("shard", "score"):
        STUDIES[params.experiments[name].study].check_extra()
        params.experiments[name].score.check_installed()

    if kind == "download":
        from ..tasks.download.stage import download

        download(workspace, name, params.sources[name], display)
    elif kind == "shard":
        from ..tasks.shard.stage import shard

        shard(workspace, params.experiments[name], display, params.compute.gpu is not False)
    elif kind == "train":
        from ..tasks.train.stage import train

        train(workspace, params.experiments[name], params.compute, display)
    elif kind == "score":
        from ..tasks.score.stage import score

        score(workspace, params.experiments[name], params.compute, display)
    else:
        from ..tasks.report.stage import report

        report(workspace, list(params.experiments))
