"""summary.md: a page's answer and its verdicts in Markdown, to paste into a model card."""

import re
from collections.abc import Mapping
from typing import Any

from ..core.version import __version__
from . import verdicts

_SPECIAL = re.compile(r"[\\`*_<>\[\]|&~$]")


def as_markdown(page: Mapping[str, Any], summary: Mapping[str, Any]) -> str:
    """`page` has the values of maps.html."""
    header, rows = verdicts.brief_table("map", verdicts.of_maps(summary))
    table = [map(_plain, header), ["---"] * len(header), *(map(_plain, x) for x in rows)]
    conclusion = page["conclusion"]
    blocks = [
        "## Does the attention point at the evidence?",
        f"**{conclusion.headline}**",
        _plain(f"{page['subject']} {page['setting']}"),
        *(f"> {_plain(x)}" for x in page["notices"]),
        "\n".join(f"- {x}" for x in conclusion.sentences),
        "\n".join(f"| {' | '.join(row)} |" for row in table),
        _plain(verdicts.NOTE),
        "\n".join(f"- **{_plain(k)}**: {_plain(x)}" for k, x in page["meanings"].items() if x),
        f"Made by SDC Bench {__version__}.",
    ]
    return "\n\n".join(filter(None, blocks)) + "\n"


def _plain(text: str) -> str:
    """A user's name stays text."""
    return _SPECIAL.sub(r"\\\g<0>", " ".join(text.split()))
