"""`sdc cite`: cite the sources of a model's answers, or fit the heads that do so in one pass."""

import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..tasks.core.errors import InputError
from ..tasks.datasets.tables import reading_text
from ..tasks.report import citations
from .terminal import Terminal, printable

HEADS = "heads.json"
MAX_TEMPLATE = 1_000_000  # characters


def run_cite(model: str, data: Path, out: Path, template: str | None, **options: Any) -> None:
    from ..tasks.stages.cite import cite  # `sdc run` shows citations, and does without torch
    from ..tasks.stages.maps_report import PAGE

    with Terminal() as terminal:
        text = _read_template(template)
        found = cite(model, data=data, out=out, template=text, display=terminal, **options)
    show_citations(terminal, found)
    terminal.say(f"\nPage: {out / PAGE}")


def run_fit(
    model: str, data: Path, out: Path, template: str | None, heads: Path | None, **options: Any
) -> None:
    from ..tasks.stages.cite import fit_heads

    file = heads or (out if out.suffix.lower() == ".json" else out / HEADS)
    with Terminal() as terminal:
        text = _read_template(template)
        found = fit_heads(model, data, out=file, template=text, display=terminal, **options)
    terminal.say(f"Fitted {len(found.heads)} heads on {found.prompts} prompts.", "bold")
    if found.agreement is not None:
        terminal.say_wrapped(
            f"On held-out prompts, they give {found.agreement:.0%} of the statements the same "
            "first citation as late blocks do."
        )
    terminal.say(f"Cite with them by adding: --heads {shlex.quote(str(file))}")


def show_citations(terminal: Terminal, found: Mapping[str, Any]) -> None:
    terminal.say(printable(citations.subject(found)), "bold")
    terminal.say_wrapped(citations.NOT_TRUTH)
    holds = citations.check_answer(found)
    terminal.say(f"\n{holds.question} {holds.verdict.capitalize()}.", "bold")
    terminal.say_wrapped(holds.grounds, indent="  ")
    if found["check"]:
        terminal.show_table(*citations.check_table(found))
        terminal.say_wrapped(citations.check_note(found))
    if found["maps"]:
        terminal.say("\nAgainst the evidence, each verdict with its size:")
        terminal.show_table(*citations.evidence_table(found))
    if notes := [*found["notes"], *citations.left_out(found)]:
        terminal.say("")
    for note in notes:
        terminal.say_wrapped(printable(note))


def _read_template(template: str | None) -> str | None:
    """It is the text itself, with \\n for a line break, or else the name of a file."""
    if template is None or "{" in template:
        return template and template.replace("\\n", "\n")
    if not (file := Path(template).expanduser()).is_file():
        raise InputError(f"--template: {template!r:.60} is no file, and has no {{sources}}.")
    with reading_text(file) as stream:
        if len(text := stream.read(MAX_TEMPLATE + 1)) > MAX_TEMPLATE:
            raise InputError(f"{file}: is over the limit of {MAX_TEMPLATE:,} characters.")
    return text.replace("\r\n", "\n").removesuffix("\n")
