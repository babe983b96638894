"""`sdc run`: settle the params, run the flow if anything is stale, and show the results."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from ..tasks.errors import InputError
from ..tasks.params.load import expand_groups, load_params, prepare_params
from ..tasks.params.schema import Params
from ..tasks.report.findings import headline, verdict
from ..tasks.report.tables import overview_table
from ..tasks.score.results import Results
from ..tasks.train.output import count_failed
from ..tasks.workspace import Workspace
from .checks import RunsFailed, check_storage, exclusive, raise_for_failed_runs
from .dvc import Dvc
from .plan import plan_stages
from .preview import show_costs, show_stages
from .server import log_to_file, prefect_server
from .terminal import Terminal


def run_locally(
    workspace: Workspace,
    names: Sequence[str],
    overrides: Sequence[str],
    data: Path | None,
    push: bool,
    pull: bool,
    dry_run: bool = False,
    confirm: Callable[[], object] = lambda: None,
) -> None:
    """`confirm` is called before the published protocols start, and may raise to stop them."""
    terminal, asked = Terminal(), names
    with exclusive(workspace):
        names, lacking = expand_groups(workspace, asked)
        for name in lacking:
            terminal.say(f"Left out {name}, whose data you bring: sdc run {name} --data FOLDER")
        if dry_run or ("paper" in asked and "paper" not in names):
            params = prepare_params(workspace, names, overrides, data, save=False)
            planned = names or [*params.experiments]
            show_costs(workspace, params, planned, terminal)
            if dry_run:
                show_stages(workspace, params, _saved_params(workspace), planned, terminal)
                return
            confirm()
        params = prepare_params(workspace, names, overrides, data)
        names = names or [*params.experiments]
        if push or _has_work(workspace, params, names, terminal):
            check_storage(workspace, params.compute, push, pull)  # sooner than the flow can
            with prefect_server(workspace), suppress(RunsFailed):  # the table comes first
                from .flow import full

                log_to_file(workspace)
                full(names, push=push, pull=pull)
        else:
            terminal.say("Everything is up to date.")
        for name in names:
            _show_results(Results(workspace.results(name)), terminal)
        terminal.say(f"\nReport: {workspace.report}")
        raise_for_failed_runs(workspace, names)


def _saved_params(workspace: Workspace) -> Params | None:
    with suppress(InputError):  # the options may be what mends them
        return load_params(workspace)
    return None


def _has_work(workspace: Workspace, params: Params, names: list[str], terminal: Terminal) -> bool:
    if any(count_failed(workspace.runs(name)) for name in names):
        return True
    return not Dvc(workspace, terminal).is_up_to_date(list(map(str, plan_stages(params, names))))


def _show_results(results: Results, terminal: Terminal) -> None:
    terminal.say(f"\n{results.name}: test set, in %, mean ± 95% interval over seeds", style="bold")
    terminal.show_table(*overview_table(results))
    terminal.say_wrapped(headline(results) + ("" if results.cases else f" {verdict(results)}"))
