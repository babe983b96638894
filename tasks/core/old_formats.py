"""Bring what earlier releases stored into today's form, as it is loaded.

Only loaders import this module. `stored/upgrade.py` rewrites the one file that must change on disk.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

FORMAT_1 = "0.1.0"  # the release whose outputs have no origin
OLDER_RULES = "It was judged by the older rules of 0.2.0, which can give a false verdict."
UNRECORDED = (
    "SDC Bench 0.2.0 made this audit, and kept no record of its examples or its model's config. "
    "If those have changed since, this is not what was audited."
)
_TASKS = {"span": "extract", "causal": "generate", "encoder-decoder": "seq2seq"}


def upgrade_study(summary: dict[str, Any]) -> dict[str, Any]:
    """Results of 0.1.0 have no verdicts, and intervals over seeds alone."""
    entries = summary.get("variants", {})
    if any("verdicts" not in x for x in entries.values()):
        return summary | {"seeds_alone": f"results of {FORMAT_1}"}
    if all("sizes" in x for x in entries.values()):
        return summary
    return summary | {"variants": _with_sizes(entries), "caveat": OLDER_RULES}


def upgrade_audit(summary: dict[str, Any]) -> dict[str, Any]:
    """Earlier audits name no task, and do not say which layer applies the map `last`."""
    if "task" in summary or not {"kind", "maps"} <= {*summary}:
        return summary
    kind, maps = summary["kind"], summary["maps"]
    verb = "encode" if summary.get("score") is None else "classify"
    task = (_TASKS | {"pictures": f"{verb}-image", "encoder": f"{verb}-text"}).get(kind, kind)
    maps = {name: x | {"layer": None} if name == "last" else x for name, x in maps.items()}
    upgraded = summary | {"task": task, "maps": maps}
    if "digests" not in summary:
        upgraded |= {"digests": {}, "unchecked": UNRECORDED}
    if "sizes" in summary:
        return upgraded
    untested = {"verdicts": {"shortcut": None}, "sizes": {}, "reasons": {}}
    return upgraded | untested | {"maps": _with_sizes(maps), "caveat": OLDER_RULES}


def settings_in_summary(summary: Mapping[str, Any]) -> dict[str, Any]:
    """An audit of 0.2.0 has the full paths of its model and data in its summary."""
    return summary["options"] | {x: summary[x] for x in ("model", "data")}


def has_its_own_page(audit: Path) -> bool:
    """An earlier audit in a workspace stored its page, and not the maps to draw one from."""
    return (audit / "index.html").exists()


def origin_of_format_1(settings: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    """`settings` has those of each stage, which is all that is known of such an output."""
    cause = f"SDC Bench {FORMAT_1} made it, and the code has changed since"
    return {kind: {"settings": x, "outdated": cause} for kind, x in settings.items()}


def _with_sizes(entries: Mapping[str, Any]) -> dict[str, Any]:
    """The verdicts of 0.2.0 have no sizes and no `faithful`. They are read as they stand."""
    return {
        name: entry | {"verdicts": entry["verdicts"] | {"faithful": None}, "sizes": {}}
        for name, entry in entries.items()
    }
