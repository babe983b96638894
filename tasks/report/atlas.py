"""A workspace's audits side by side."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure

from ..core.counts import counted
from ..metrics.judge import LEADS
from ..metrics.verdicts import RIVALS, Findings
from . import verdicts
from .export import Folder, place_panel, place_table
from .look import ATTENTION, EVIDENCE, GREY, INK, WIDE, add_legend, in_percent, shorten
from .maps import INTERVALS
from .numbers import ABSENT, format_estimate, format_value
from .overview import OUT_OF_DATE
from .parts import Panel, Table
from .verdicts import label

BRIEF = f"The audits' own attention, or else their first map. Mass is in %, with {INTERVALS}."
BRIEF += " After each verdict is its size."


class Audited(NamedTuple):
    name: str
    summary: Mapping[str, Any]
    changes: Sequence[str] = ()  # why it is out of date


def build_atlas(audits: Sequence[Audited], folder: Folder) -> dict[str, Any]:
    """The values for atlas.html."""
    current = [x for x in audits if not x.changes]
    return {
        "headline": _headline(audits),
        "notices": [
            *(f"{x.name} is {OUT_OF_DATE}: {'; '.join(x.changes)}." for x in audits if x.changes),
            *(f"{x.name}: {x.summary['caveat']}" for x in audits if "caveat" in x.summary),
            *(f"{x.name}: {text}" for x in current for text in x.summary["notices"]),
        ],
        "brief": place_table("Audits", brief_table(audits), folder),
        "brief_note": f"{BRIEF} The best head is chosen by the evidence, on other examples.",
        "panel": place_panel(_figure(current), folder) if current else None,
        "models": place_table("Audited models", _models_table(audits), folder),
        "maps": place_table("Audited maps", _maps_table(current), folder),
        "maps_note": verdicts.NOTE,
    }


def brief_table(audits: Sequence[Audited]) -> Table:
    rows = []
    for audit, name, entry in _own_maps(audits):
        scores = [
            format_estimate("mass", entry["mass"]),
            format_value("mass", entry["mass_chance"]["mean"]),
        ]
        scores += verdicts.brief_cells(Findings.from_json(entry))
        rows.append(
            [audit.name, name, *([OUT_OF_DATE, *[ABSENT] * 5] if audit.changes else scores)]
        )
    return Table(["audit", "map", "mass", "chance", *verdicts.TITLES.values()], rows)


def _own_maps(audits: Sequence[Audited]) -> Iterator[tuple[Audited, str, Mapping[str, Any]]]:
    for audit in audits:
        maps = audit.summary["maps"]
        for name in [k for k, x in maps.items() if "layer" in x] or [*maps][:1]:
            yield audit, label(name, maps[name]), maps[name]


def _headline(audits: Sequence[Audited]) -> str:
    sentences = []
    own = [x for audit, _, x in _own_maps(audits) if "layer" in x and not audit.changes]
    for whose, is_one_head in (("last layer", False), ("best head", True)):
        if found := [x["verdicts"] for x in own if ("head" in x) == is_one_head]:
            points, learned, used, _ = (sum(x[key] == "yes" for x in found) for key in RIVALS)
            sentences.append(
                f"The {whose} is shown to point at the evidence in {points} of "
                f"{counted(len(found), 'audit[s]')}, to have learned to in {learned}, and to be "
                f"used in {used}."
            )
    return " ".join(sentences)


def _models_table(audits: Sequence[Audited]) -> Table:
    rows = [
        [
            name,
            x["model"],
            str(x["revision"])[:8],
            x["task"],
            ", ".join(filter(None, (x["data"], x["view"]))),
            str(x["n"]),
            format_value("accuracy", x["accuracy"]),
            *([OUT_OF_DATE, ABSENT] if changes else _shortcut_cells(x)),
        ]
        for name, x, changes in audits
    ]
    header = ["audit", "model", "revision", "task", "data", "examples", "accuracy"]
    return Table([*header, "shortcut", "size"], rows)


def _shortcut_cells(summary: Mapping[str, Any]) -> list[str]:
    word, size, _ = Findings.from_json(summary).verdicts["shortcut"]
    return [word or verdicts.UNTESTED, verdicts.format_share(size) if size else ABSENT]


def _maps_table(audits: Sequence[Audited]) -> Table:
    rows = [
        [
            audit.name,
            label(name, entry),
            format_estimate("mass", entry["mass"]),
            *verdicts.cells(Findings.from_json(entry)),
        ]
        for audit in audits
        for name, entry in audit.summary["maps"].items()
    ]
    return Table(["audit", "map", "mass", *verdicts.HEADER], rows)


def _figure(audits: Sequence[Audited]) -> Panel:
    rows = [*_own_maps(audits)]
    figure = Figure((WIDE, 0.45 + 0.18 * len(rows)))
    axes, places = figure.subplots(), range(len(rows))

    def column(metric: str, end: str = "mean") -> np.ndarray:
        return np.array([entry.get(metric, {}).get(end) for *_, entry in rows], float)

    axes.barh(places, column("mass"), 0.6, color=ATTENTION, label="mass on the evidence")
    axes.hlines(places, column("mass", "low"), column("mass", "high"), INK, linewidth=1)
    strongest = np.fmax.reduce([column(LEADS["mass"][rival][1]) for rival in RIVALS["learned"]])
    marks = {"strongest rival": (strongest, EVIDENCE), "chance": (column("mass_chance"), GREY)}
    for title, (masses, colour) in marks.items():
        axes.scatter(masses, places, 90, colour, marker="|", linewidths=1.8, label=title, zorder=3)
    axes.set_yticks(places, [f"{shorten(audit.name)}: {name}" for audit, name, _ in rows])
    axes.set(xlim=(0, 1), ylim=(len(rows) - 0.5, -0.5))
    in_percent(axes, "x")
    add_legend(figure)
    caption = "A thin line is the 95% interval. Compare two models' masses only on the same data."
    return Panel(title="Mass of each audit", caption=caption, figure=figure, layout="wide")
