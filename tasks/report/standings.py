"""The part of a page that gives the verdicts, for a study's variants and for any maps alike."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from ..metrics.comparisons import Comparison
from ..metrics.intervals import Estimate
from ..metrics.verdicts import RIVALS, Findings
from . import verdicts
from .export import Folder, place_panel, place_table
from .numbers import ABSENT, DIFFERENCE_COLUMNS, format_difference, format_value, title_of
from .parts import Exhibit, Panel, Table
from .plots import forest

SPELT_OUT = 2  # rows, up to which every verdict's grounds are shown unfolded
_LEAD_TITLES = {
    "random": "other segments",
    "removal_random": "random fifth",
    "removal_salience": "salient fifth",
}


def build_standings(
    title: str,
    judged: Mapping[str, Findings],
    comparisons: Sequence[Comparison],
    salience: str | None,
    folder: Folder,
) -> dict[str, Any]:
    """The values for standings.html. `title` is what a row is, and `salience` names its cues."""
    exhibits = [*_rival_exhibits(title, judged, salience)]
    if comparisons:
        note = (
            "In points, on the same examples, with plain 95% intervals. Each p has Holm's "
            "correction, and a difference is significant below 0.05. Mass also rewards a sharper "
            "map, where FT and AP judge the order alone."
        )
        table = comparisons_table(title, comparisons)
        folded = len(table.rows) > 12
        exhibits.append(Exhibit(title="Paired differences", note=note, table=table, folded=folded))
    panel = leads_figure(judged)
    return {
        "table": place_table("Verdicts", verdicts.table(title, judged), folder),
        "note": verdicts.NOTE,
        "reasons": verdicts.reasons(judged),
        "answers": [
            {"subject": f"{name}:", "answers": verdicts.answers(x)} for name, x in judged.items()
        ],
        "is_short": len(judged) <= SPELT_OUT,
        "panel": panel and place_panel(panel, folder),
        "exhibits": [vars(x) | place_table(x.title, x.table, folder) for x in exhibits],
    }


def rivals_table(title: str, judged: Mapping[str, Findings]) -> Table:
    rivals, rows = _faced((*RIVALS["learned"], "ceiling"), [x.leads for x in judged.values()]), []
    for name, found in judged.items():
        if chance := found.leads.get("chance"):
            masses = [chance["rival"] + chance["mean"]]
            masses += [found.leads.get(x, {}).get("rival") for x in rivals]
            rows.append([name, *(format_value("mass", x) for x in masses)])
    return Table([title, "its mass", *rivals], rows)


def comparisons_table(title: str, comparisons: Iterable[Comparison]) -> Table:
    rows = [
        [x["map"], x["less"], title_of(x["metric"]), *format_difference(x)] for x in comparisons
    ]
    return Table([title, "compared with", "measure", *DIFFERENCE_COLUMNS], rows)


def leads_figure(judged: Mapping[str, Findings]) -> Panel | None:
    leads = {name: x.leads for name, x in judged.items() if x.leads and x.has_sizes}
    columns = {
        f"over\n{rival}": [
            (own.get(rival), rival in own and own[rival]["beaten"] == "yes")
            for own in leads.values()
        ]
        for rival in _faced(RIVALS["learned"], leads.values())
    }
    if not columns:
        return None
    return Panel(
        title="Leads over the rivals",
        caption="In mass, with 95% intervals. A mark is filled if that rival is beaten by weight.",
        figure=forest([*leads], columns, "points"),
        layout="wide",
    )


def _faced(rivals: Iterable[str], leads: Iterable[Mapping[str, Estimate]]) -> list[str]:
    known = {rival for own in leads for rival in own}
    return [x for x in rivals if x in known]


def _rival_exhibits(
    title: str, judged: Mapping[str, Findings], salience: str | None
) -> Iterable[Exhibit]:
    if not (table := rivals_table(title, judged)).rows:
        return
    note = f"Mass in %, with each {title}'s own weights in each rival's order."
    if salience and any(x.has_sizes for x in judged.values()):
        note += f" Salience is fitted to place, and to {salience}."
    yield Exhibit(title="Beside its rivals", note=note, table=table)
    by_weight = "In points of mass, and in the last columns, of the answer's margin."
    by_order = "In points of mass, with each weight replaced by one that depends on its rank alone."
    for heading, note, leads in (
        ("Every lead", by_weight, {k: x.leads for k, x in judged.items()}),
        ("Leads by order", by_order, {k: x.leads_by_order for k, x in judged.items()}),
    ):
        if rivals := _faced(verdicts.RIVAL_NAMES, leads.values()):
            rows = [
                [name, *(verdicts.format_share(own[x]) if x in own else ABSENT for x in rivals)]
                for name, own in leads.items()
            ]
            header = [title, *(_LEAD_TITLES.get(x, x) for x in rivals)]
            yield Exhibit(title=heading, note=note, table=Table(header, rows), folded=True)
