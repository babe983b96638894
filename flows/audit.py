"""`sdc audit`: audit a pretrained model, and show the verdicts."""

from pathlib import Path
from typing import Any

from ..tasks.report import verdicts
from ..tasks.report.audit import leading_heads, pointing_heads, subject
from ..tasks.report.maps import INTERVALS, label, rivals_table
from ..tasks.stages.audit import audit
from ..tasks.stages.maps_report import PAGE
from .terminal import Terminal, printable


def run_audit(model: str, data: str, out: Path, **options: Any) -> None:
    with Terminal() as terminal:
        found = audit(model, data, out=out, display=terminal, **options)
    entries = {label(name, entry): entry for name, entry in found["maps"].items()}
    terminal.say(printable(subject(found)), "bold")
    terminal.show_table(*verdicts.brief_table("map", entries))
    terminal.say("")
    for note in (*verdicts.reasons(entries), *found["notes"]):
        terminal.say_wrapped(printable(note))
    terminal.say(f"\nMass in %, with {INTERVALS}:")
    terminal.show_table(*rivals_table(found, brief=True))
    if len(heads := found["heads"]):
        terminal.say("\nThe heads with most mass when choosing, and their scores on the rest:")
        terminal.show_table(*pointing_heads(heads).table)
    if heads["effect_exact"].notna().any():
        terminal.say(f"\nThe heads that most move the answer's {found['measure']}:")
        terminal.show_table(*leading_heads(heads, found["measure"]).table)
    terminal.say(f"\nReport: {out / PAGE}")
