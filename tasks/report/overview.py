"""The product's question, answered once for each experiment."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

from ..core.results import Results
from ..metrics.judge import LEADS, can_hardly_tell
from ..metrics.verdicts import RIVALS, Findings
from . import verdicts
from .look import ATTENTION, EVIDENCE, GREY, INK, WIDE, add_legend, in_percent
from .numbers import ABSENT, format_estimate, title_of
from .parts import Panel, Table
from .tables import BRIEF_METRICS, interval_note

OUT_OF_DATE = "out of date"
CHOICE = (
    "the best on validation of those that are not labelled as a control or as supervised, if there "
    "are any"
)


class Row(NamedTuple):
    """An experiment, or one value of a sweep, by its chosen variant."""

    name: str
    results: Results
    stale: bool

    @property
    def findings(self) -> Findings:
        return Findings.from_json(self.results.summary[self.results.chosen])

    @property
    def start(self) -> list[str]:
        return [self.name, self.results.label(self.results.chosen)]


def rows_of(found: Sequence[Results]) -> list[Row]:
    rows = []
    for results in found:
        cases = {f"{results.name}, {x.name}": x for x in results.cases.values()}
        for name, case in (cases or {results.name: results}).items():
            if case.contenders:
                stale = bool(results.changes) or not case.judged or bool(case.caveat)
                rows.append(Row(name + " (rescored)" * results.rescored, case, stale))
    return rows


def headline(rows: Sequence[Row]) -> str:
    current, sentences = [row.findings.verdicts for row in rows if not row.stale], []
    stale = len(rows) - len(current)
    if current:
        yes = Counter(key for own in current for key, x in own.items() if x.word == "yes")
        count = f"{len(current)} {'current ' * bool(stale)}experiment{'s' * (len(current) > 1)}"
        sentences.append(
            f"Of {count}, the attention is shown to point at the evidence in {yes['points']}, and "
            f"to have learned to in {yes['learned']}. The answer is shown to depend on it in "
            f"{yes['used']}."
        )
    if blind := sum(any(map(can_hardly_tell, own.values())) for own in current):
        sentences.append(
            f"In {blind}, the {verdicts.HARD_TO_TELL}, since a map that ignores the task already "
            "comes near the best possible score."
        )
    if stale:
        sentences.append(f"{stale} {'is' if stale == 1 else 'are'} {OUT_OF_DATE}, with no verdict.")
    return " ".join(sentences)


def note(rows: Sequence[Row]) -> str:
    intervals = interval_note(*(row.results for row in rows))
    return f"Each row's variant is {CHOICE}. {verdicts.NOTE} With {intervals}."


def verdicts_table(rows: Sequence[Row]) -> Table:
    withheld = [OUT_OF_DATE, *[ABSENT] * (len(verdicts.HEADER) - 1)]
    cells = [[*x.start, *(withheld if x.stale else verdicts.cells(x.findings))] for x in rows]
    return Table(["experiment", "variant", *verdicts.HEADER], cells)


def scores_table(rows: Sequence[Row]) -> Table:
    cells = [
        [
            *row.start,
            row.results.study.name,
            *(
                format_estimate(x, row.results.estimate(row.results.chosen, x))
                for x in BRIEF_METRICS
            ),
        ]
        for row in rows
    ]
    return Table(["experiment", "variant", "study", *map(title_of, BRIEF_METRICS)], cells)


def figure(rows: Sequence[Row]) -> Panel:
    drawn = Figure((WIDE, 0.45 + 0.22 * len(rows)))
    axes, places = drawn.subplots(), range(len(rows))

    def column(metric: str, end: str = "mean") -> list[float]:
        ends = (row.results.estimate(row.results.chosen, metric)[end] for row in rows)
        return [math.nan if x is None else x for x in ends]

    axes.barh(places, column("mass"), 0.55, color=ATTENTION, label="mass on the evidence")
    axes.hlines(places, column("mass", "low"), column("mass", "high"), INK, linewidth=1)
    strongest = np.fmax.reduce([column(LEADS["mass"][rival][1]) for rival in RIVALS["learned"]])
    marks = {"chance": (column("mass_chance"), GREY), "strongest rival": (strongest, EVIDENCE)}
    for label, (masses, colour) in marks.items():
        axes.scatter(masses, places, 110, colour, marker="|", linewidths=1.8, label=label, zorder=3)
    axes.scatter(
        column("accuracy"), places, 14, INK, marker="D", label="accuracy", clip_on=False, zorder=3
    )
    axes.set_yticks(places, [x.name + f" ({OUT_OF_DATE})" * x.stale for x in rows])
    axes.set(xlim=(0, 1), ylim=(len(rows) - 0.5, -0.5))
    in_percent(axes, "x")
    add_legend(drawn)
    caption = "The tables' rows. A thin line is the 95% interval of the mass."
    return Panel(title="Accuracy and attention", caption=caption, figure=drawn, layout="wide")
