"""The product's question, answered once for each experiment."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

from matplotlib.figure import Figure

from ..core.results import Results
from ..metrics.intervals import settle
from .findings import listing
from .look import ATTENTION, GREY, INK, WIDE, in_percent
from .parts import Panel, Table
from .tables import format_estimate

METRICS = {"accuracy": "accuracy", "ft": "FT", "mass": "mass", "mass_chance": "chance"}
VERDICTS = {"higher": "above chance", "lower": "below chance", None: "unsettled"}
OUT_OF_DATE = "out of date"
NOTE = (
    "On the test set, in %, with 95% intervals over seeds. Each row is the variant that a user "
    "would choose: the best on validation of those that are no control and never saw the evidence. "
    "Its mass is called above or below chance if the paired interval leaves out zero. Accuracy "
    "means another thing in each study, and chance is a low bar: the sections have stronger ones."
)


class Answer(NamedTuple):
    name: str
    study: str
    variant: str
    estimates: dict[str, dict[str, Any]]
    verdict: str


def answers(found: Sequence[Results]) -> list[Answer]:
    rows = []
    for results in found:
        cases = {f"{results.name}, {x.name}": x for x in results.cases.values()}
        for name, case in (cases or {results.name: results}).items():
            if case.contenders:
                row = _answer(name + " (rescored)" * results.rescored, case)
                rows.append(row._replace(verdict=OUT_OF_DATE) if results.changes else row)
    return rows


def headline(rows: Sequence[Answer]) -> str:
    counts = Counter(row.verdict for row in rows)
    clauses = [f"{x} in {counts[x]}" for x in (*VERDICTS.values(), "not scored") if counts[x]]
    stale, sentences = counts[OUT_OF_DATE], []
    if current := len(rows) - stale:
        experiments = f"{current} {'current ' * bool(stale)}experiment{'s' * (current > 1)}"
        sentences.append(f"Of {experiments}, the attention on the evidence is {listing(clauses)}.")
    if stale:
        sentences.append(f"{stale} {'is' if stale == 1 else 'are'} {OUT_OF_DATE}, with no verdict.")
    return " ".join(sentences)


def table(rows: Sequence[Answer]) -> Table:
    header = ["experiment", "study", "variant", *METRICS.values(), "mass is"]
    return Table(
        header,
        [
            [*row[:3], *(format_estimate(x, row.estimates[x]) for x in METRICS), row.verdict]
            for row in rows
        ],
    )


def figure(rows: Sequence[Answer]) -> Panel:
    drawn = Figure((WIDE, 0.8 + 0.32 * len(rows)))
    axes, places = drawn.subplots(), range(len(rows))

    def column(metric: str, end: str = "mean") -> list[float]:
        return [math.nan if (x := row.estimates[metric][end]) is None else x for row in rows]

    axes.barh(places, column("mass"), 0.55, color=ATTENTION, label="mass on the evidence")
    axes.hlines(places, column("mass", "low"), column("mass", "high"), INK, linewidth=1)
    axes.scatter(
        column("mass_chance"),
        places,
        220,
        GREY,
        marker="|",
        linewidths=2.5,
        label="chance",
        zorder=3,
    )
    axes.scatter(
        column("accuracy"), places, 28, INK, marker="D", label="accuracy", clip_on=False, zorder=3
    )
    axes.set_yticks(
        places, [x.name + f" ({OUT_OF_DATE})" * (x.verdict == OUT_OF_DATE) for x in rows]
    )
    axes.set(xlim=(0, 1), ylim=(len(rows) - 0.5, -0.5))
    in_percent(axes, "x")
    drawn.legend(loc="outside right upper")
    caption = "The table's rows. A thin line is the 95% interval of the mass."
    return Panel(title="Accuracy and attention", caption=caption, figure=drawn, layout="wide")


def _answer(name: str, results: Results) -> Answer:
    metric = results.study.settings.Train.SELECTED_ON
    choose = min if metric == "loss" else max
    variant = choose(results.contenders, key=lambda x: results.mean(x, metric, "validation"))
    runs = results.runs.loc[
        (results.runs["split"] == "test") & (results.runs["variant"] == variant)
    ]
    [lead] = settle({name: runs["mass"] - runs["mass_chance"]}).values()
    verdict = VERDICTS[lead["verdict"]] if lead["pairs"] else "not scored"
    return Answer(
        name, results.study.name, results.label(variant), results.summary[variant]["test"], verdict
    )
