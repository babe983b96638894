"""The judge's three verdicts in plain words, for the page and the terminal alike.

Each function takes what `metrics.judge.judge` gave.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

from ..core.results import Results
from ..metrics.judge import strongest_rival
from .findings import listing
from .numbers import ABSENT, format_lead, format_value
from .parts import Table

Judged = Mapping[str, Any]

QUESTIONS = {
    "points": "Does it point at the evidence?",
    "learned": "Did it learn to?",
    "used": "Does the answer depend on it?",
}
RIVAL_NAMES = {
    "chance": "chance",
    "place": "the usual place",
    "salience": "salience",
    "untrained": "the untrained model",
    "random": "random blocks",
}
UNTESTED = "not tested"
NOTE = (
    "“By” is the lead over the strongest rival, in points. Yes needs every rival beaten "
    "significantly, and by a point or more; no means that some lead is surely less."
)
_EDITS = {
    "block": ("Blocking the evidence", "blocking as much else"),
    "removal": ("Taking its top segments out of the input", "as many at random"),
}
HEADER = ["points at it", "by", "over", "learned to", "by", "over", "used", "by"]


class Answer(NamedTuple):
    question: str
    verdict: str
    grounds: str


def by_label(results: Results) -> dict[str, Judged]:
    """Each scored variant. Results of 0.1.0 have none that is judged."""
    variants = results.scored_variants if results.judged else []
    return {results.label(x): results.summary[x] for x in variants}


def answers(judged: Judged) -> list[Answer]:
    found = []
    for key, question in QUESTIONS.items():
        verdict = judged["verdicts"][key]
        sentences = [verdict and _grounds(key, judged), judged["reasons"].get(key)]
        found.append(Answer(question, verdict or UNTESTED, " ".join(filter(None, sentences))))
    return found


def reasons(judged: Mapping[str, Judged]) -> list[str]:
    """Each once, after the names that it is of, unless it is of them all."""
    names: dict[str, list[str]] = {}
    for name, entry in judged.items():
        for reason in dict.fromkeys(entry.get("reasons", {}).values()):
            names.setdefault(reason, []).append(name)
    return [k if len(x) == len(judged) else f"{listing(x)}: {k}" for k, x in names.items()]


def cells(judged: Judged) -> list[str]:
    """Under `HEADER`."""
    row = []
    for key, verdict in ((x, judged["verdicts"][x]) for x in QUESTIONS):
        if verdict:
            rival = strongest_rival(key, judged["leads"])
            row += [verdict, format_lead(judged["leads"][rival]), rival]
        else:
            row += [UNTESTED, ABSENT, ABSENT]
    return row[: len(HEADER)]  # `used` has but one rival


def table(title: str, judged: Mapping[str, Judged]) -> Table:
    return Table([title, *HEADER], [[name, *cells(x)] for name, x in judged.items()])


def brief_table(title: str, judged: Mapping[str, Judged]) -> Table:
    rows = [[k, *(answer.verdict for answer in answers(x))] for k, x in judged.items()]
    return Table([title, *HEADER[::3]], rows)


def _grounds(question: str, judged: Judged) -> str:
    rival = strongest_rival(question, judged["leads"])
    lead = judged["leads"][rival]
    own, other = (format_value("mass", lead["rival"] + x) for x in (lead["mean"], 0))
    if question == "used":
        edit, control = _EDITS[judged.get("edit", "block")]
        return (
            f"{edit} costs the answer {own} points of probability, and {control} {other}: a lead "
            f"of {format_lead(lead)}."
        )
    return (
        f"It has {own}% of its weight there. The strongest rival, {RIVAL_NAMES[rival]}, has "
        f"{other}%: a lead of {format_lead(lead)} points."
    )
