"""The judge's verdicts in plain words, for the page and the terminal alike."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from ..core.results import Results
from ..metrics.intervals import Estimate
from ..metrics.judge import SHORTCUT, can_hardly_tell
from ..metrics.verdicts import Findings, Verdict
from .findings import listing
from .numbers import ABSENT, format_estimate, format_lead, format_value
from .parts import Table

QUESTIONS = {
    "points": "Does it point at the evidence?",
    "learned": "Did it learn to?",
    "used": "Does the answer depend on it?",
    "faithful": "Does the answer need what it ranks first?",
}
_OF_THE_MODEL = "Can the model answer without the evidence?"
TITLES = {"points": "points at it", "learned": "learned to", "used": "used", "faithful": "faithful"}
HEADER = [*(x for title in TITLES.values() for x in (title, "size")), "edit"]
RIVAL_NAMES = {
    "chance": "chance",
    "place": "the usual place",
    "salience": "salience",
    "untrained": "the untrained model",
    "foil": "the wrong answer's evidence",
    "random": "other segments",
    "removal_random": "a random fifth",
    "removal_salience": "the most salient fifth",
}
UNTESTED = "not tested"
HARD_TO_TELL = "data can hardly tell"
SLIGHT, STRONG = 0.1, 0.5
NOTE = (
    "Each verdict has a size in %, where under 10 is slight and over 50 is strong. For the first "
    "two verdicts, 0 means that the mass equals the strongest rival's, and 100 that all the weight "
    "is on the evidence. For the other two, it is the share of the answer's margin that an edit "
    "costs. Unclear means that the interval is too wide to tell. Mixed means that the largest "
    "weights and the order of the weights disagree."
)
_EDITS = {"values": "Replacing the values of", "block": "Blocking", "removal": "Removing"}


class Statement(NamedTuple):
    question: str
    verdict: str
    grounds: str

    @property
    def tone(self) -> str:
        """The verdict whose colour it takes. A shortcut is bad news."""
        opposites = {"yes": "no", "no": "yes"} if self.question == _OF_THE_MODEL else {}
        return opposites.get(self.verdict, self.verdict)


def by_label(results: Results) -> dict[str, Findings]:
    """Give the findings on each variant that was scored and judged."""
    variants = results.scored_variants if results.judged else []
    return {results.label(x): Findings.from_json(results.summary[x]) for x in variants}


def label(name: str, entry: Mapping[str, Any]) -> str:
    return f"{name} ({entry['layer']}.{entry['head']})" if "head" in entry else name


def of_maps(summary: Mapping[str, Any]) -> dict[str, Findings]:
    return {label(name, x): Findings.from_json(x) for name, x in summary["maps"].items()}


def answers(found: Findings) -> list[Statement]:
    each = []
    for key, question in QUESTIONS.items():
        word, _, reason = found.verdicts[key]
        sentences = filter(None, [word and _grounds(key, found), reason])
        each.append(Statement(question, word or UNTESTED, " ".join(sentences)))
    return each


def shortcut(summary: Mapping[str, Any]) -> Statement | None:
    """Give the model's own verdict, which only audits and some studies have."""
    if "verdicts" not in summary:
        return None
    word, size, grounds = Findings.from_json(summary).verdicts["shortcut"]
    if size:
        grounds = (
            f"With the evidence taken out, {_percent(size)} of the answer's margin is left. "
            f"Over {SHORTCUT:.0%} counts as a shortcut."
        )
    if size and "evidence_alone" in summary:
        grounds = (
            f"{grounds} With the evidence alone, {_percent(summary['evidence_alone'])} is left."
        )
    return Statement(_OF_THE_MODEL, word or UNTESTED, grounds or "")


def of_chosen(results: Results) -> list[Statement]:
    """Give the verdicts on a study's chosen variant: any on its model, then those on its map."""
    of_model = shortcut(results.conclusions.get("models", {}).get(results.chosen, {}))
    return [
        *filter(None, [of_model]),
        *answers(Findings.from_json(results.summary[results.chosen])),
    ]


def best_of(summary: Mapping[str, Any]) -> str:
    """The headline of several maps."""
    if not (best := summary.get("best")) or best["of"] < 2:
        return ""
    name = label(best["map"], summary["maps"][best["map"]])
    claim = "points at the evidence" if best["key"] == "points" else "learned to point"
    size = _size_sentence(Verdict(best["verdict"], best["size"]))
    return (
        f"Of the {best['of']} maps that were judged, {name} does best. Corrected for that choice, "
        f"the verdict on whether it {claim} is {best['verdict']}. {size}"
    )


def reasons(judged: Mapping[str, Findings]) -> list[str]:
    """Each once, after the names that it is of, unless it is of them all."""
    names: dict[str, list[str]] = {}
    for name, found in judged.items():
        for reason in dict.fromkeys(x.reason for x in found.verdicts.values() if x.reason):
            names.setdefault(reason, []).append(name)
    return [k if len(x) == len(judged) else f"{listing(x)}: {k}" for k, x in names.items()]


def with_caveat(verdict: Verdict) -> str:
    """Give a table's word. A table travels without the page, so any caveat goes in the cell."""
    word = verdict.word or UNTESTED
    return f"{word} ({HARD_TO_TELL})" if can_hardly_tell(verdict) else word


def cells(found: Findings) -> list[str]:
    """Under `HEADER`."""
    row = []
    for verdict in map(found.verdicts.__getitem__, QUESTIONS):
        row += [with_caveat(verdict), format_share(verdict.size) if verdict.size else ABSENT]
    return [*row, ", ".join(dict.fromkeys(found.edits.values())) or ABSENT]


def brief_cells(found: Findings) -> list[str]:
    """Under `TITLES`. The sizes have no intervals, so that a row fits a terminal."""
    each = map(found.verdicts.__getitem__, QUESTIONS)
    return [with_caveat(x) + (f", {x.size['mean']:z.0%}" if x.size else "") for x in each]


def table(title: str, judged: Mapping[str, Findings]) -> Table:
    return Table([title, *HEADER], [[name, *cells(x)] for name, x in judged.items()])


def brief_table(title: str, judged: Mapping[str, Findings]) -> Table:
    return Table([title, *TITLES.values()], [[k, *brief_cells(x)] for k, x in judged.items()])


def format_share(share: Estimate) -> str:
    """In %. A share of the margin may pass 100 either way, but one of the mass is cut off there."""
    return format_estimate("lead", share, (-math.inf, 1 if share["high"] == 1 else math.inf))


def _percent(share: Estimate) -> str:
    mean, space, interval = format_share(share).partition(" ")
    return f"{mean}%{space}{interval}"


def strength_of(size: Estimate) -> str:
    share = abs(size["mean"])
    return "slight" if share < SLIGHT else "strong" if share > STRONG else "moderate"


def _size_sentence(verdict: Verdict) -> str:
    assert verdict.size
    strength = strength_of(verdict.size)
    which = f", which is {strength}" if strength != "moderate" and verdict.word == "yes" else ""
    return f"The size is {_percent(verdict.size)}{which}."


def _grounds(question: str, found: Findings) -> str:
    rival, verdict = found.strongest_rival(question), found.verdicts[question]
    lead, name = found.leads[rival], RIVAL_NAMES[rival]
    if not verdict.size:
        return f"Its lead over {name} is {format_lead(lead)} points."
    own, other = (format_value("mass", lead["rival"] + x) for x in (lead["mean"], 0))
    if question == "used":
        is_against = verdict.word == "yes" and lead["mean"] < 0
        against = " So it is used against the answer." * is_against
        return (
            f"{_EDITS[found.edits[question]]} the evidence costs {own}% of the answer's margin, "
            f"and the same edit of {name} {other}%.{against} {_size_sentence(verdict)}"
        )
    if question == "faithful":
        return (
            f"{_EDITS[found.edits[question]]} its top fifth costs {own}% of the answer's margin, "
            f"and {name} {other}%. {_size_sentence(verdict)}"
        )
    return (
        f"It has {own}% of its weight there. The strongest rival, {name}, has {other}%. "
        f"{_size_sentence(verdict)}"
    )
