"""`sdc run`: settle the params, run the stages that are stale, and show the results."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from ..tasks.core.results import Results, read_audit
from ..tasks.core.workspace import Stage, Workspace
from ..tasks.params.load import expand_groups, prepare_params
from ..tasks.stages.fingerprint import write_fingerprints
from ..tasks.stored.citation_files import holds_citations, load_citations
from ..tasks.stored.origin import Origins
from ..tasks.stored.outputs import protect
from ..tasks.stored.upgrade import upgrade_pipeline
from .checks import RunsFailed, check_disk, check_storage, exclusive, raise_for_failed_runs
from .dvc import Dvc, DvcError
from .in_process import run_here
from .log import log_to_file
from .plan import Plan, plan_stages, restore_runs, with_what_follows
from .preview import show_costs, show_stages
from .server import is_configured, prefect_server
from .terminal import Terminal


@dataclass(frozen=True, kw_only=True)
class Options:
    names: Sequence[str]
    overrides: Sequence[str]
    data: Path | None
    push: bool
    pull: bool
    dry_run: bool
    rescore: bool
    debug: bool


def run_locally(workspace: Workspace, options: Options, confirm: Callable[[str], object]) -> None:
    """`confirm` gets a question before costly work starts, and may raise to stop it."""
    terminal = Terminal()
    with exclusive(workspace):
        names, lacking = expand_groups(workspace, options.names)
        for name in lacking:
            terminal.say(f"Left out {name}, whose data you bring: sdc run {name} --data FOLDER")
        published = "paper" in options.names and "paper" not in names and not options.rescore
        if options.dry_run or published:
            _preview(workspace, names, options, terminal)
            if options.dry_run:
                return
            confirm("Start?")
        # A breakpoint should first see real scores.
        params = prepare_params(
            workspace, names, options.overrides, options.data, try_mechanisms=not options.debug
        )
        if options.debug:
            params = replace(params, compute=params.compute.in_one_process())
        if upgraded := upgrade_pipeline(workspace):
            terminal.say(upgraded)
        dvc = Dvc(workspace, terminal)
        if options.rescore:
            pull = check_storage(workspace, params.compute, False, options.pull) and options.pull
            restore_runs(dvc, params.split(names)[0], pull)
        origins = Origins(workspace, params)
        plan = plan_stages(origins, names, options.rescore)
        for note in filter(None, [*plan.notes, plan.warning]):
            terminal.say(note)
        if plan.warning:
            confirm("Train them again?")
        asked = [*plan.names, *plan.audits]
        if asked and ((due := _due_stages(origins, plan, dvc)) or options.push):
            _run(origins, plan, due, options)
            origins = Origins(workspace, params)
        elif asked:
            terminal.say("Everything is up to date.")
        for name in plan.names:
            _show_results(origins.results(name), terminal)
        if plan.audits:
            _show_audits(workspace, plan.audits, terminal)
        terminal.say(f"\nReport: {workspace.report}")
        if not options.rescore:
            raise_for_failed_runs(workspace, plan.names)
        if params.broken and not names:
            raise next(iter(params.broken.values()))


def _preview(workspace: Workspace, names: list[str], options: Options, terminal: Terminal) -> None:
    params = prepare_params(workspace, names, options.overrides, options.data, save=False)
    origins = Origins(workspace, params)
    plan = plan_stages(origins, names, options.rescore)
    if not options.rescore:
        show_costs(workspace, params, plan, terminal)
    if options.dry_run:
        show_stages(origins, plan, terminal)


def _due_stages(origins: Origins, plan: Plan, dvc: Dvc) -> list[Stage]:
    write_fingerprints(origins)
    protect(origins.workspace, plan.stages, dvc.display)
    with suppress(DvcError):  # a stage will say what is wrong
        return with_what_follows(origins.params, plan, dvc.stale(plan.stages))
    return plan.stages


def _run(origins: Origins, plan: Plan, due: list[Stage], options: Options) -> None:
    workspace, compute = origins.workspace, origins.params.compute
    pull = check_storage(workspace, compute, options.push, options.pull) and options.pull
    check_disk(workspace, due)
    if not compute.address and {x.kind for x in due} - {"download", "report"}:
        from ..tasks.core.device import check_gpu  # it imports torch

        check_gpu(compute.gpu, Terminal())
    if options.debug or not (compute.address or is_configured()):
        return run_here(workspace, plan.stages, due, pull, options.push, options.debug)
    with prefect_server(workspace), suppress(RunsFailed):  # the table comes first
        from prefect.logging.handlers import PrefectConsoleHandler

        from .flow import full

        log_to_file(workspace, PrefectConsoleHandler)
        full([*plan.names, *plan.audits], push=options.push, pull=pull, rescore=options.rescore)
    return None


def _show_audits(workspace: Workspace, names: Sequence[str], terminal: Terminal) -> None:
    from ..tasks.report.atlas import BRIEF, Audited, brief_table
    from .cite import show_citations

    cited = [x for x in names if holds_citations(workspace.results(x))]
    for name in cited:
        terminal.say(f"\n{name}", style="bold")
        show_citations(terminal, load_citations(workspace.results(name)))
    if audits := [Audited(x, read_audit(workspace.results(x))) for x in names if x not in cited]:
        terminal.say(f"\n{BRIEF}")
        terminal.show_table(*brief_table(audits))


def _show_results(results: Results, terminal: Terminal) -> None:
    from ..tasks.report import overview, verdicts
    from ..tasks.report.findings import differences, subject
    from ..tasks.report.study import headline
    from ..tasks.report.tables import interval_note, overview_table

    rows = overview.rows_of([results]) if results.judged else []
    whose = f": {subject(results)}" if rows and not results.cases else ""
    terminal.say(f"\n{results.name}{whose}", style="bold")
    if results.notice:
        terminal.say(results.notice, style="yellow")
    for row in rows:
        if results.cases:
            terminal.say(f"At {row.results.name}: {subject(row.results)}")
        for question, verdict, grounds in verdicts.of_chosen(row.results):
            terminal.say(f"{question} {verdict.capitalize()}.", style="bold")
            terminal.say_wrapped(grounds, indent="  ")
    if whose and len(results.scored_variants) > 1:
        terminal.say("")
        judged = verdicts.by_label(results)
        terminal.show_table(*verdicts.brief_table("variant", judged))
    terminal.say(f"\nTest set, in %, with {interval_note(results)}")
    terminal.show_table(*overview_table(results))
    terminal.say_wrapped(headline(results) + ("" if results.cases else f" {differences(results)}"))
