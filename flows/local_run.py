"""`sdc run`: settle the params, run the flow if anything is stale, and show the results."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from ..tasks.errors import SdcError
from ..tasks.params.load import prepare_params
from ..tasks.report.findings import headline
from ..tasks.report.tables import results_table
from ..tasks.score.results import Results
from ..tasks.train.output import count_failed
from ..tasks.workspace import Workspace
from .dvc import Dvc
from .plan import plan_stages
from .terminal import Terminal

TERMINAL_METRICS = ("accuracy", "ft", "ft_chance", "mass")


def run_locally(
    workspace: Workspace, names: Sequence[str], overrides: Sequence[str], data: Path | None
) -> None:
    terminal = Terminal()
    with _exclusive(workspace, terminal):
        params = prepare_params(workspace, names, overrides, data)
        names = list(dict.fromkeys(names or params.experiments))
        stages = [str(stage) for stage in plan_stages(params, names)]
        if not _failed_runs(workspace, names) and Dvc(workspace, terminal).is_up_to_date(stages):
            terminal.say("Everything is up to date.")
        else:
            _run_flow(workspace, names)
        for name in names:
            _show_results(Results(workspace.results(name)), terminal)
        terminal.say(f"\nReport: {workspace.report}")
        if failed := _failed_runs(workspace, names):
            raise SdcError(f"{failed} run(s) failed; see {workspace.log}. Run again to retry them.")


def _run_flow(workspace: Workspace, names: Sequence[str]) -> None:
    from .server import log_to_file, prefect_server

    workspace.log.write_text("")
    with prefect_server(workspace):
        from .flow import run_experiments

        log_to_file(workspace)
        run_experiments(names)


def _show_results(results: Results, terminal: Terminal) -> None:
    terminal.say(f"\n{results.name}: test set, in %, mean ± 95% interval over seeds", style="bold")
    terminal.show_table(*results_table(results, "test", TERMINAL_METRICS))
    terminal.console.print(headline(results), width=min(terminal.console.width, 100))


def _failed_runs(workspace: Workspace, names: Sequence[str]) -> int:
    return sum(count_failed(workspace.runs(name)) for name in names)


@contextmanager
def _exclusive(workspace: Workspace, terminal: Terminal) -> Iterator[None]:
    workspace.private.mkdir(exist_ok=True)
    lock = FileLock(workspace.private / "run.lock")
    try:
        lock.acquire(blocking=False)
    except Timeout:
        terminal.say("Another run is using this workspace. Waiting for it to end.")
        lock.acquire()
    try:
        yield
    finally:
        lock.release()
