"""See, compare and clear what has been run: `sdc status`, `compare`, `remove` and `clean`."""

import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

from rich.filesize import decimal as file_size

from ..tasks.core.errors import InputError, SdcError, unknown
from ..tasks.core.results import SUMMARY
from ..tasks.core.workspace import Stage, Workspace
from ..tasks.params.load import load_params, remove_from_params
from ..tasks.stored import removal
from ..tasks.stored.activity import is_at_work
from ..tasks.stored.origin import Origins
from ..tasks.stored.status import status_of
from .checks import exclusive
from .terminal import Terminal, printable

Confirm = Callable[[str], object]  # it raises to stop


def show_status(workspace: Workspace) -> None:
    origins = Origins(workspace, params := load_params(workspace))
    rows = []
    for name in (*params.names, *params.audits):
        state, why = status_of(origins, name)
        rows.append([name, state, printable(" ".join(why.split()))])
    Terminal().show_table(["name", "state", "why"], rows, justify="left")


def show_comparison(first: str, second: str | None) -> None:
    from ..tasks.stages.compare_audits import compare_audits, find_audit

    audits = [find_audit(x) for x in (first, second) if x]
    if not any(audits):
        return _compare_experiments(Workspace.find(), first, second)
    if not (len(audits) == 2 and audits[0] and audits[1]):
        raise InputError("an audit can be compared only with another. Give two names or folders.")
    terminal, (table, notes) = Terminal(), compare_audits(audits[0], audits[1])
    terminal.say(printable(f"From {first} to {second}"), style="bold")
    terminal.show_table(*table)
    for note in notes:
        terminal.say_wrapped(printable(note))
    return None


def _compare_experiments(workspace: Workspace, first: str, second: str | None) -> None:
    from ..tasks.stages.compare import compare_sides, open_side

    if second is None and "@" not in first:
        raise InputError(f"give what to compare {first} with, or a revision, as in {first}@HEAD.")
    terminal, texts = Terminal(), (first, second or first.partition("@")[0])
    with tempfile.TemporaryDirectory(prefix="sdc-") as scratch:
        sides = [open_side(workspace, x, Path(scratch, str(n))) for n, x in enumerate(texts)]
        comparisons = [*compare_sides(*sides)]
        for notice in filter(None, dict.fromkeys(x.results.notice for x in sides)):
            terminal.say(notice, style="yellow")
    for case, table, same_examples in comparisons:
        terminal.say(f"From {texts[0]} to {texts[1]}{case and f', at {case}'}", style="bold")
        terminal.show_table(*table)
        paired = " and by example" if same_examples else "; the test sets may differ"
        terminal.say_wrapped(
            f"On the test set, in %, with 95% intervals, paired by seed{paired}. Each p has Holm's "
            "correction over the variants, and needs two seeds."
        )


def remove(workspace: Workspace, names: Sequence[str], confirm: Confirm) -> None:
    from .in_process import run_here

    with exclusive(workspace):
        params, terminal = load_params(workspace), Terminal()
        known = [*params.names, *params.audits]
        if (name := next((x for x in names if x not in known), None)) is not None:
            raise InputError(f"params.yaml: {unknown('experiment or audit', name, known)}")
        _check_idle(workspace)
        doomed = removal.of_experiments(workspace, params, names)
        left = [x for x in known if x not in names and (workspace.results(x) / SUMMARY).exists()]
        if not left:
            stages, report = [*doomed.stages, Stage("report")], workspace.report.parent
            doomed = removal.Removal(stages, doomed.paths | {report.name: [report]})
        _show_sizes(doomed, terminal)
        confirm(f"Remove {', '.join(names)} from params.yaml, with these files?")
        doomed.carry_out(workspace, terminal)
        remove_from_params(workspace, names)
        if left:
            run_here(workspace, [Stage("report")], due=[Stage("report")])
        terminal.say("Removed. Trained runs stay in the store until `sdc clean`.")


def clean(workspace: Workspace, confirm: Confirm) -> None:
    with exclusive(workspace):
        _check_idle(workspace)
        doomed, terminal = removal.of_the_unused(workspace, load_params(workspace)), Terminal()
        if not doomed.sizes():
            return terminal.say("There is nothing to clean.")
        _show_sizes(doomed, terminal)
        confirm("Delete these?")
        doomed.carry_out(workspace, terminal)
        return terminal.say("Cleaned. DVC's cache keeps earlier outputs; `dvc gc` clears it.")


def _check_idle(workspace: Workspace) -> None:
    """Plain `dvc repro` does not wait its turn as `sdc run` does."""
    if running := [x for x in load_params(workspace).stages() if is_at_work(workspace, x)]:
        raise SdcError(f"{running[0]} is running. Try again when it has ended.")


def _show_sizes(doomed: removal.Removal, terminal: Terminal) -> None:
    sizes = doomed.sizes()
    rows = [[what, file_size(size)] for what, size in sizes.items()]
    terminal.show_table(["what", "frees"], [*rows, ["in all", file_size(sum(sizes.values()))]])
