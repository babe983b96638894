"""`sdc audit` and `sdc explain`: run them, and show what they found."""

import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ..tasks.core.counts import counted
from ..tasks.core.errors import SdcError
from ..tasks.core.results import SUMMARY
from ..tasks.metrics.requirements import Requirement
from ..tasks.report import verdicts
from ..tasks.report.audit import leading_heads, pointing_heads, subject, task_findings
from ..tasks.report.conclusion import conclude
from ..tasks.report.standings import rivals_table
from ..tasks.report.suspects import describe_groups
from ..tasks.stages.audit import audit
from ..tasks.stages.maps_report import PAGE
from .terminal import Terminal, printable

LISTED = 12  # answers


def run_audit(
    model: str, data: str, out: Path, as_json: bool, required: Sequence[str], **options: Any
) -> None:
    """With `as_json`, the summary is all that goes to the standard output."""
    requirements = [*map(Requirement.parse, required)]
    with Terminal(file=sys.stderr if as_json else None) as terminal:
        found = audit(model, data, out=out, display=terminal, **options)
    if as_json:
        sys.stdout.write((out.expanduser() / SUMMARY).read_text("utf-8"))
    else:
        _show(found, terminal)
        terminal.say(f"\nReport: {out / PAGE}")
        _show_conclusion(found, terminal)
    if failures := [*filter(None, (x.failure(found) for x in requirements))]:
        raise SdcError(f"--require: {'; '.join(failures)}.")


def run_explain(model: str, inputs: Sequence[str], out: Path, **options: Any) -> None:
    from ..tasks.stages.explain import explain

    with Terminal() as terminal:
        found = explain(model, inputs, out=out, display=terminal, **options)
    answers = found["answers"]
    if "prediction" in answers:
        rows = answers[["name", "prediction"]].head(LISTED).map(printable).to_numpy().tolist()
        terminal.show_table(["input", "answer"], rows)
    _show_suspects(found, terminal, only_confirmed=False)
    terminal.say(f"\nThe maps of {counted(len(answers), 'input[s]')}: {out / PAGE}")


def _show_suspects(found: Mapping[str, Any], terminal: Terminal, only_confirmed: bool) -> None:
    without_pictures = None if (x := found["suspects"]) is None else x.assign(picture=None)
    for group in describe_groups(found, without_pictures):
        if group.is_confirmed or not only_confirmed:
            sentences = f"{group.finding} {group.outcome} {group.test}"
            terminal.say_wrapped(printable(sentences), indent="  ")


def _show(found: Mapping[str, Any], terminal: Terminal) -> None:
    """The details come first, since the end is what stays on the screen."""
    judged = verdicts.of_maps(found)
    terminal.say("How it was measured:", "bold")
    for note in found["notes"]:
        terminal.say_wrapped(printable(note), indent="  ")
    if len(heads := found["heads"]):
        terminal.say("\nThe heads with most weight on the evidence, in %:", "bold")
        terminal.show_table(*pointing_heads(heads).table)
    if len(heads) and heads["effect_exact"].notna().any():
        terminal.say("\nThe heads with the largest effects, in % of the answer's margin:", "bold")
        terminal.show_table(*leading_heads(heads).table)
    for exhibit in task_findings(found):
        terminal.say(f"\n{exhibit.title}:", "bold")
        terminal.show_table(*exhibit.table)
        terminal.say_wrapped(exhibit.note)
    terminal.say("\nEach map's weight on the evidence (mass) in %, beside the baselines':", "bold")
    terminal.show_table(*rivals_table("map", judged))
    terminal.say("\nEach map's verdicts, with their sizes:", "bold")
    terminal.show_table(*verdicts.brief_table("map", judged))
    for reason in verdicts.reasons(judged):
        terminal.say_wrapped(printable(reason), indent="  ")
    if shortcut := verdicts.shortcut(found):
        terminal.say(f"\n{shortcut.question} {shortcut.verdict.capitalize()}.", "bold")
        terminal.say_wrapped(shortcut.grounds, indent="  ")
    _show_suspects(found, terminal, only_confirmed=True)


def _show_conclusion(found: Mapping[str, Any], terminal: Terminal) -> None:
    conclusion = conclude(found, found["scores"])
    terminal.say(f"\n{printable(subject(found))}")
    for notice in found["notices"]:
        terminal.say_wrapped(notice)
    terminal.say(printable(conclusion.headline), "bold")
    for sentence in conclusion.sentences:
        terminal.say_wrapped(printable(sentence), indent="  ")
