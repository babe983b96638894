"""Citations on a page and in a notebook: choose a statement, and its sources light up."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import pandas as pd

from ..core.counts import counted
from ..core.results import SUMMARY
from ..core.version import __version__
from . import verdicts
from .numbers import ABSENT, format_estimate, format_lead
from .pages import render
from .parts import Table

METHODS = {"blocks": "late blocks", "heads": "fitted heads", "deletion": "exact deletion"}
SCORES = {
    "blocks": "A score is the fall in the statement's log-odds when the source is hidden from it.",
    "heads": "A score is the share of the fitted heads' attention that rests on the source.",
    "deletion": "A score is the fall in the statement's log-probability without the source.",
}
NOT_TRUTH = (
    "Support is not truth. It says how much of a statement's probability depends on the sources. A "
    "statement can misread its source and have much support, or be true and have none."
)
HOLDS = {
    "yes": "The citations hold",
    "no": "The citations do not hold",
    "unclear": "It is unclear whether the citations hold",
}
PAGE_PROMPTS, NOTEBOOK_PROMPTS, SHOWN_CELLS = 200, 5, 100_000  # cells are statements × sources
CITED, FAINTEST = 3, 0.1  # the most that are named for a statement, and the least shade of those
SHOWN_FAULTS = 10


class Source(NamedTuple):
    number: int
    text: str
    is_evidence: bool
    shades: dict[int, float]  # by statement, from 0 to 1


class Statement(NamedTuple):
    number: int
    text: str
    after: str  # the space up to the next
    support: float
    is_weak: bool
    cited: list[tuple[Source, float]]  # its first citations, with their scores


class Card(NamedTuple):
    """One prompt."""

    id: str
    question: str
    thinking: str
    is_generated: bool
    is_cut: bool
    statements: list[Statement]
    sources: list[Source]


class CitedResults(dict[str, Any]):
    """summary.json of `sdc.cite`, with its tables."""

    def to_frame(self) -> pd.DataFrame:
        """Give a row for each statement, with its first citation."""
        first = self["citations"].query("rank == 0")[["id", "statement", "source", "score"]]
        return self["statements"][["id", "statement", "text", "support"]].merge(first)

    def _repr_html_(self) -> str:
        return render("citations_notebook.html", **_values(self, NOTEBOOK_PROMPTS))


def render_section(name: str, found: Mapping[str, Any], page: bytes, notice: str) -> str:
    """Give what a workspace's report says of these citations. It holds their own page."""
    values: dict[str, Any] = {"subject": subject(found), "holds": check_answer(found)}
    return render("citations_section.html", name=name, page=page, notice=notice, **values)


def render_page(found: Mapping[str, Any], notice: str = "") -> str:
    values = _values(found, PAGE_PROMPTS)
    values |= {"notice": notice, "model": found["model"]}
    return render("citations_page.html", version=__version__, numbers=SUMMARY, **values)


def subject(found: Mapping[str, Any]) -> str:
    supports = found["statements"]["support"]
    weak = int((supports < found["little_support"]).sum())
    answers, statements = counted(found["n"], "answer[s]"), counted(len(supports), "statement[s]")
    return (
        f"{found['model']}, cited by {METHODS[found['method']]}: {answers} with {statements}. "
        f"{counted(weak, 'statement[s] [has|have]')} little support."
    )


def check_answer(found: Mapping[str, Any]) -> verdicts.Statement:
    question = "Do the citations hold?"
    if not (check := found["check"]):
        cause = "no prompt has two sources" if found["options"]["check"] else "`check` is 0"
        return verdicts.Statement(
            question, verdicts.UNTESTED, f"No source was deleted, since {cause}."
        )
    return verdicts.Statement(
        question, check["holds"], f"{HOLDS[check['holds']]}. {check['reason']}"
    )


def check_table(found: Mapping[str, Any]) -> Table:
    titles = {
        "first": "the first citation",
        "exact": "exact deletion's first",
        "shared_words": "most shared words",
        "random": "a random source",
    }
    rows = []
    for key, title in titles.items():
        fall, share = found["check"][key]["fall"], found["check"][key]["share"]
        is_known = share["mean"] is not None
        rows.append([title, _in_nats(fall), verdicts.format_share(share) if is_known else ABSENT])
    return Table(["source deleted", "fall, nats", "% of exact"], rows)


def check_note(found: Mapping[str, Any]) -> str:
    check = found["check"]
    return (
        f"Each source was really deleted from {counted(check['prompts'], 'prompt[s]')}, with "
        f"{counted(check['statements'], 'statement[s]')}. "
        "The fall is that of a statement's log-probability, "
        f"with a 95% interval. The first citation leads shared words by "
        f"{_in_nats(check['lead_over_shared_words'])} nats. In each answer's best supported "
        f"statement, it leads a random source by {format_lead(check['lead_over_random'])} % of the "
        "loss."
    )


def evidence_table(found: Mapping[str, Any]) -> Table:
    rows = []
    for name, judged in verdicts.of_maps(found).items():
        figures = (format_estimate(x, found["maps"][name][x]) for x in ("hit", "hit_chance"))
        rows.append([name, *verdicts.brief_cells(judged)[:2], *figures])
    titles = verdicts.TITLES["points"], verdicts.TITLES["learned"]
    return Table(["map", *titles, "evidence first, %", "chance"], rows)


def left_out(found: Mapping[str, Any]) -> list[str]:
    """Say how many records were left out, and then why for the first few."""
    if not (count := found["left_out"]):
        return []
    faults = (f"{x['place']}: {x['cause']}" for x in found["faults"][:SHOWN_FAULTS])
    more = f" The first {SHOWN_FAULTS} follow, and {SUMMARY} has more." * (count > SHOWN_FAULTS)
    return [
        f"Left out {counted(count, 'record[s]')}.{more}",
        *(x + "." * (x[-1] != "?") for x in faults),
    ]


def _in_nats(estimate: Mapping[str, Any]) -> str:
    return format_estimate("loss", estimate, (-float("inf"), float("inf")))


def _values(found: Mapping[str, Any], most: int) -> dict[str, Any]:
    cards, judged = [*_cards(found, most)], verdicts.of_maps(found)
    return {
        "subject": subject(found),
        "holds": check_answer(found),
        "check": found["check"] and check_table(found)._asdict() | {"files": {}},
        "check_note": found["check"] and check_note(found),
        "evidence": judged and evidence_table(found)._asdict() | {"files": {}},
        "verdicts": judged and verdicts.answers(judged[found["method"]])[:2],
        "notes": found["notes"],
        "left_out": left_out(found),
        "cards": cards,
        "count": found["n"],
        "most_statements": max(len(x.statements) for x in cards),
        "little_support": found["little_support"],
        "score_note": SCORES[found["method"]],
        "not_truth": NOT_TRUTH,
    }


def _cards(found: Mapping[str, Any], most: int) -> Iterator[Card]:
    answers, cells = found["answers"].head(most), 0
    citations, statements, sources = (
        found[name].loc[found[name]["id"].isin(answers["id"])].groupby("id")
        for name in ("citations", "statements", "sources")
    )
    for answer in answers.itertuples():
        scores = citations.get_group(answer.id).pivot(index="statement", columns="source")["score"]
        if cells and cells + scores.size > SHOWN_CELLS:
            return
        cells += scores.size
        # Under a fall of 1, even the first citation stays pale. Attention has no such scale.
        least = 1e-9 if found["method"] == "heads" else 1
        shades = scores.div(scores.max(axis=1).clip(lower=least), axis=0).round(2)
        shown = [
            Source(x.source, x.text, x.evidence, shades[x.source].loc[lambda y: y > 0].to_dict())
            for x in sources.get_group(answer.id).itertuples()
        ]
        own, said = statements.get_group(answer.id), []
        for x, following in zip(own.itertuples(), [*own["start"][1:], None], strict=True):
            best = scores.loc[x.statement].nlargest(CITED).items()
            cited = [(shown[n], y) for n, y in best if shades.loc[x.statement, n] >= FAINTEST]
            is_weak, after = x.support < found["little_support"], answer.answer[x.end : following]
            said.append(Statement(x.statement, x.text, after, x.support, is_weak, cited))
        yield Card(
            answer.id, answer.question, answer.thinking, answer.generated, answer.cut, said, shown
        )
