"""What a run would do, and what it would cost."""

from collections.abc import Sequence

from ..tasks.download.sources import RECEIPT, download_size
from ..tasks.params.presets import load_presets
from ..tasks.params.schema import Params, source_at
from ..tasks.settings import Experiment
from ..tasks.train.runs import plan_runs
from ..tasks.workspace import Workspace
from .dvc import Dvc
from .plan import plan_stages
from .terminal import Terminal, megabytes


def show_costs(
    workspace: Workspace, params: Params, names: Sequence[str], terminal: Terminal
) -> None:
    presets, rows = load_presets(), []
    missing = {
        x: download_size(x) for x in params.sources if not (workspace.source(x) / RECEIPT).exists()
    }
    total = 0
    for name in names:
        experiment = params.experiments[name]
        size = missing.pop(source_at(experiment.data.path) or "", 0)  # each is fetched once
        total += size
        cost = presets[name].cost if name in presets else "unknown"
        rows.append([name, experiment.study, str(_count_runs(experiment)), megabytes(size), cost])
    terminal.show_table(
        ["experiment", "study", "runs", "download", "the preset's rough cost"], rows
    )
    terminal.say(f"To download in all: {megabytes(total)}.")


def show_stages(
    workspace: Workspace,
    params: Params,
    saved: Params | None,
    names: Sequence[str],
    terminal: Terminal,
) -> None:
    """A stage is due if DVC says so, if its settings are about to change, or after one that is."""
    stages = plan_stages(params, names)
    known = [x for x in stages if saved and _settings(saved, *x) == _settings(params, *x)]
    due = {str(x) for x in stages if x not in known}
    due |= Dvc(workspace, terminal).stale([*map(str, known)]) if known else set()
    for name in names:
        source = source_at(params.experiments[name].data.path)
        chain = [
            f"download@{source}",
            *(f"{x}@{name}" for x in ("shard", "train", "score")),
            "report",
        ]
        due |= {stage for place, stage in enumerate(chain) if due.intersection(chain[:place])}
    terminal.say(f"Would run: {', '.join(str(x) for x in stages if str(x) in due) or 'nothing'}.")
    terminal.say("Runs that the store already has are not trained again. Nothing was changed.")


def _count_runs(experiment: Experiment) -> int:
    return len(experiment.cases) * len(plan_runs(experiment, shards_digest=""))


def _settings(params: Params, kind: str, name: str) -> object:
    if kind == "download":
        return params.sources.get(name)
    if kind == "report":
        return params.experiments
    experiment = params.experiments.get(name)
    return experiment and getattr(experiment, "cases" if kind == "shard" else kind)
