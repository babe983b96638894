"""`sdc compare` of two audits: paired differences, on the examples that both have."""

from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from ..core.errors import InputError
from ..core.results import SUMMARY, out_of_date, read_audit, read_table
from ..core.workspace import Stage, Workspace
from ..metrics.comparisons import COMPARED_MAPS, significance
from ..metrics.intervals import Measurement
from ..params.load import load_params
from ..report.numbers import DIFFERENCE_COLUMNS, format_difference, format_value, title_of
from ..report.parts import Table
from ..stored.map_files import SCORES
from ..stored.origin import Origins

OF_THE_MODEL = {"right": "accuracy", "without_evidence": "margin without evidence"}


class Audit(NamedTuple):
    title: str
    summary: dict[str, Any]
    scores: pd.DataFrame
    notices: list[str]


def find_audit(text: str) -> Audit | None:
    """A name in the workspace comes before a folder of that name."""
    folder, notices, origins = Path(text).expanduser(), [], None
    with suppress(InputError):  # folders need no workspace
        origins = Origins(workspace := Workspace.find(), load_params(workspace))
    if origins and text in origins.params.audits:
        folder, changes = origins.workspace.results(text), origins.changes(Stage("audit", text))
        notices += [out_of_date(text, changes)] if changes else []
    elif (origins and text in origins.params.names) or not folder.is_dir():
        return None
    if not (folder / SUMMARY).exists() or "verdicts" not in (summary := read_audit(folder)):
        raise InputError(f"{text}: holds no audit. Give the folder that `sdc audit --out` wrote.")
    notices += [f"{text}: {summary['caveat']}"] if "caveat" in summary else []
    return Audit(text, summary, read_table(folder / SCORES), notices)


def compare_audits(first: Audit, second: Audit) -> tuple[Table, list[str]]:
    """Give the second less the first, and notes on how to read that."""
    both = f"{first.title} and {second.title}"
    if first.summary["view"] != second.summary["view"]:
        raise InputError(f"{both} have different views, so their examples cannot be paired.")
    digests = [x.summary["digests"].get("examples") for x in (first, second)]
    is_same = digests[0] == digests[1]
    before, after = (_by_name(x.scores) for x in (first, second))
    if not is_same and any(
        x["name"].astype(str).str.fullmatch(r"\d+|examples\[\d+\]").all() for x in (before, after)
    ):
        raise InputError(f"{both} are of other examples, which have no names to pair them by.")
    paired = before.merge(after, on=["map", "name", "turn"], suffixes=("", " after"))
    own, other = (x.drop_duplicates(["name", "turn"]) for x in (before, after))
    examples = own.merge(other, on=["name", "turn"], suffixes=("", " after"))
    if examples.empty:
        raise InputError(f"{both} have no example of the same name, so none can be paired.")
    rows = [x for metric in OF_THE_MODEL for x in _rows(examples.assign(map="the model"), metric)]
    by_map = [x for metric in COMPARED_MAPS for x in _rows(paired, metric)]
    rows += sorted(by_map, key=lambda row: [*first.summary["maps"]].index(row[0]))
    words = (x.summary["verdicts"]["shortcut"] or "not tested" for x in (first, second))
    notes = [
        "The verdict on a shortcut goes from {} to {}.".format(*words),
        "In %, with 95% intervals, paired by example. Each p has Holm's correction over the maps.",
        *["Their data differs, so examples are paired by name alone."] * (not is_same),
    ]
    header = ["subject", "measure", "n", "first", "second", *DIFFERENCE_COLUMNS]
    return Table(header, rows), [*first.notices, *second.notices, *notes]


def _by_name(scores: pd.DataFrame) -> pd.DataFrame:
    """Rows that share a name, as the queries of one picture do, are paired in their order."""
    return scores.assign(turn=scores.groupby("name")["id"].rank(method="dense"), seed=0)


def _rows(paired: pd.DataFrame, metric: str) -> list[list[str]]:
    if not {metric, f"{metric} after"} <= {*paired}:
        return []
    tables = dict([*paired.dropna(subset=[metric, f"{metric} after"]).groupby("map", sort=False)])
    sides = {
        name: [
            Measurement.of(x.assign(**{metric: x[y]}), metric) for y in (metric, f"{metric} after")
        ]
        for name, x in tables.items()
    }
    found = significance({name: y - x for name, (x, y) in sides.items()}, least_seeds=1)
    return [
        [
            *(str(name), OF_THE_MODEL.get(metric, title_of(metric)), str(len(tables[name]))),
            *(format_value(metric, x.means.mean()) for x in sides[name]),
            *format_difference(own),
        ]
        for name, own in found.items()
    ]
