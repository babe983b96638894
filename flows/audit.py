"""`sdc audit`: audit a pretrained model, and show the verdicts."""

from pathlib import Path
from typing import Any

from ..tasks.report import verdicts
from ..tasks.report.audit import leading_heads, pointing_heads, subject
from ..tasks.report.maps import INTERVALS
from ..tasks.report.standings import rivals_table
from ..tasks.stages.audit import audit
from ..tasks.stages.maps_report import PAGE
from .terminal import Terminal, printable


def run_audit(model: str, data: str, out: Path, **options: Any) -> None:
    with Terminal() as terminal:
        found = audit(model, data, out=out, display=terminal, **options)
    judged = verdicts.of_maps(found)
    terminal.say(printable(subject(found)), "bold")
    for notice in found["notices"]:
        terminal.say_wrapped(notice)
    if shortcut := verdicts.shortcut(found):
        terminal.say(f"\n{shortcut.question} {shortcut.verdict.capitalize()}.", "bold")
        terminal.say_wrapped(shortcut.grounds, indent="  ")
    terminal.say("\nEach map's verdicts, with their sizes:")
    terminal.show_table(*verdicts.brief_table("map", judged))
    terminal.say("")
    for note in filter(None, (verdicts.best_of(found), *verdicts.reasons(judged), *found["notes"])):
        terminal.say_wrapped(printable(note))
    terminal.say("\nMass in %, beside the rivals':")
    terminal.show_table(*rivals_table("map", judged))
    if len(heads := found["heads"]):
        terminal.say("\nThe heads with most mass when choosing, and their scores on the rest:")
        terminal.show_table(*pointing_heads(heads).table)
    if len(heads) and heads["effect_exact"].notna().any():
        terminal.say(f"\nExact effects in % of the answer's margin, with {INTERVALS}:")
        terminal.show_table(*leading_heads(heads).table)
    terminal.say(f"\nReport: {out / PAGE}")
