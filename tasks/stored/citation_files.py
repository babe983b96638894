"""The files of a set of citations: summary.json, and a Parquet file for each table."""

import io
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..cite.settings import TASK
from ..core.files import dump_json, read_json
from ..core.results import SUMMARY, read_table, write_table

TABLES = {x: f"{x}.parquet" for x in ("citations", "statements", "sources", "answers", "scores")}


def dump_citations(found: Mapping[str, Any]) -> dict[str, bytes]:
    files = {SUMMARY: dump_json({key: x for key, x in found.items() if key not in TABLES})}
    for name in TABLES.keys() & found.keys():
        write_table(stream := io.BytesIO(), found[name])
        files[TABLES[name]] = stream.getvalue()
    return files


def holds_citations(folder: Path) -> bool:
    return (folder / SUMMARY).exists() and read_json(folder / SUMMARY).get("task") == TASK


def load_citations(folder: Path) -> dict[str, Any]:
    """Give the summary with its tables. Only prompts with evidence have `scores`."""
    summary = read_json(folder / SUMMARY)
    names = (x for x in TABLES if x != "scores" or summary["maps"])
    return summary | {name: read_table(folder / TABLES[name]) for name in names}
