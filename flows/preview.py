"""What a run would do, and what it would cost."""

import shutil
from collections.abc import Sequence
from contextlib import suppress

from ..tasks.core.errors import InputError
from ..tasks.core.files import FORMAT_VERSION
from ..tasks.core.workspace import Workspace
from ..tasks.datasets.sources import RECEIPT, download_size
from ..tasks.params.costs import count_runs, estimate
from ..tasks.params.load import load_params
from ..tasks.params.plugins import find_plugins
from ..tasks.params.presets import load_presets
from ..tasks.params.schema import Params, source_at
from ..tasks.stages.fingerprint import write_fingerprints
from ..tasks.stored.origin import Origins
from .dvc import Dvc
from .plan import Plan, with_what_follows
from .terminal import Terminal, megabytes, printable


def show_costs(workspace: Workspace, params: Params, plan: Plan, terminal: Terminal) -> None:
    if plan.audits:
        rows = [
            [x, *map(printable, (params.audits[x].model, params.audits[x].data))]
            for x in plan.audits
        ]
        terminal.show_table(["audit", "model", "data"], rows)
    if plan.names:
        _show_experiments(workspace, params, plan.names, terminal)


def _show_experiments(
    workspace: Workspace, params: Params, names: Sequence[str], terminal: Terminal
) -> None:
    presets, rows, notes = load_presets(), [], []
    missing = {
        x: download_size(x) for x in params.sources if not (workspace.source(x) / RECEIPT).exists()
    }
    total = 0
    for name in names:
        experiment = params.experiments[name]
        size = missing.pop(source_at(experiment.data.path) or "", 0)  # each is fetched once
        total += size
        plugins = find_plugins(workspace, experiment)
        runs, cost = count_runs(experiment, plugins), estimate(experiment, plugins, presets)
        rows.append([name, experiment.study, str(runs), megabytes(size), str(cost or "unknown")])
        if cost and cost.uncounted:
            unlike = f"differs in {', '.join(cost.uncounted)} too, which is not counted"
            notes.append(f"{name}: scaled from the preset {cost.preset}. It {unlike}.")
    terminal.show_table(["experiment", "study", "runs", "download", "rough cost"], rows)
    for note in notes:
        terminal.say_wrapped(note)
    free = shutil.disk_usage(workspace.root).free / 1e9
    terminal.say(f"To download in all: {megabytes(total)}. The disk has {free:,.0f} GB free.")


def show_stages(origins: Origins, plan: Plan, terminal: Terminal) -> None:
    """A stage is due if DVC says so, if its settings are about to change, or after one that is."""
    workspace, params = origins.workspace, origins.params
    due = {*plan.stages}
    if saved := _saved_params(workspace):
        known = [x for x in plan.stages if _settings(saved, *x) == _settings(params, *x)]
        write_fingerprints(Origins(workspace, saved))
        due -= {*known} - Dvc(workspace, terminal).stale(known) if known else set()
    for note in filter(None, [*plan.notes, plan.warning]):
        terminal.say(note)
    names = map(str, with_what_follows(params, plan, due))
    terminal.say(f"Would run: {', '.join(names) or 'nothing'}.")
    terminal.say("Runs that the store already has are not trained again. Nothing was changed.")


def _saved_params(workspace: Workspace) -> Params | None:
    """None if DVC cannot be asked about them: the options may mend them, or dvc.yaml be old."""
    with suppress(InputError):
        return load_params(workspace) if workspace.format() == FORMAT_VERSION else None
    return None


def _settings(params: Params, kind: str, name: str) -> object:
    if kind == "download":
        return params.sources.get(name)
    if kind == "report":
        return params.experiments, params.audits
    if kind == "audit":
        return params.audits.get(name)
    experiment = params.experiments.get(name)
    return experiment and getattr(experiment, "cases" if kind == "shard" else kind)
