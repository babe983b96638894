"""The VQA study's part of the report."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from ...core.results import Detail, Results
from ...metrics.intervals import Measurement
from ...report.findings import constant
from ...report.look import COLOURS, GREY, HALF, MARKERS, TALL, add_legend
from ...report.numbers import ABSENT, format_estimate
from ...report.parts import Exhibit, Panel, Table
from ...report.pictures import has_evidence
from ...report.plots import accuracy_against_ft
from ...report.study import Figures
from ...report.tables import contrasts_table, estimates_by_variant, parameter_count
from .settings import GAP_BETWEEN_ENCODERS, MODELS, Info

QUESTIONS = {
    "encoders": "Does alignment help a GCN more than a GAT?",
    "hops": "Does it help more with more hops?",
    "two_way": "Does the two-way design beat both?",
}
_ORIGINS = {
    "gqa": "The questions and graphs are in GQA's format.",
    "clevr": "We generate the questions, balanced within each template, over CLEVR's scene graphs.",
    "drawn": "We generate the questions, balanced within each template, over drawn scenes.",
}
REACHED = ("the object named", "one relation on", "two relations on")
WORDS_SHOWN = 20
BY_GROUP = {"accuracy": "accuracy", "ft": "FT", "mass": "mass", "mass_chance": "chance"}


def headline(results: Results[Info]) -> str:
    best, accuracy = results.chosen, results.mean(results.chosen, "accuracy")
    sentence = f"{results.label(best)} is right on {accuracy:.1%} of test questions"
    sentence += constant(results)
    if "question-only" in results.scored_variants and best != "question-only":
        sentence += (
            f", against {results.mean('question-only', 'accuracy'):.1%} from the question alone"
        )
    sentences = [f"{sentence}.", *["No question marks its objects."] * (not has_evidence(results))]
    answers = (
        f"{text} {found}"
        for claim, text in questions(results).items()
        if (found := answer(results, claim))
    )
    return " ".join([*sentences, *answers])


def questions(results: Results[Info]) -> dict[str, str]:
    """With one kind of encoder, there is none to compare it with."""
    both = GAP_BETWEEN_ENCODERS in results.conclusions["claims"]["encoders"]
    return QUESTIONS if both else QUESTIONS | {"encoders": "Does alignment help?"}


def answer(results: Results[Info], claim: str) -> str:
    """Yes only if every contrast behind the claim is significant, in its favour."""
    family = results.conclusions["claims"][claim]
    deciding = [GAP_BETWEEN_ENCODERS] if GAP_BETWEEN_ENCODERS in family else family
    verdicts = [family[name]["verdict"] for name in deciding]
    if not verdicts:
        return ""
    if all(family[name]["p"] is None for name in deciding):
        return "Untested, since that takes two seeds."
    if all(verdict == "higher" for verdict in verdicts):
        return "Yes."
    if "lower" in verdicts and (claim == "two_way" or "higher" not in verdicts):
        return (
            "No."
            if claim == "two_way" or None not in verdicts
            else "Not for one encoder; for the other, nothing is significant."
        )
    return "Only in part." if "higher" in verdicts else "No difference is significant."


def describe(results: Results[Info]) -> list[str]:
    about = results.about
    info, data, examples = results.info, about["data"], about["examples"]
    arcs = data["parser"] or ("a chain of tokens" if data["format"] == "gqa" else "the generator")
    curriculum = (
        " The curriculum holds longer questions back at first. They count as a training loss of "
        "zero, which is why that curve starts low."
    )
    meanings = {
        name.rpartition("-")[2] if x["role"] is None and name in MODELS else name: x["about"]
        for name, x in about["variants"].items()
        if name.count("-") <= 1
    }
    return [
        f"{_ORIGINS[data['format']]} There are {examples['train']:,} to train on, and "
        f"{examples['test']:,} to test, about {info.scenes['test']:,} unseen scenes. Their arcs "
        f"come from {arcs}.{curriculum if about['train']['curriculum'] else ''} "
        f"{' '.join(info.notes)}",
        " ".join(f"“{name}” is {text}." for name, text in meanings.items())
        + " The attention scored is the question's last on the objects, and is flat in fusion. "
        "Graph layers move information between objects, so a model may be right while it attends "
        "elsewhere.",
    ]


def exhibits(results: Results[Info]) -> list[Exhibit]:
    found = [*_claims(results), _side_by_side(results), *_kind_by_hops(results)]
    return [*found, *_by_word(results), *_by_group(results)]


def _claims(results: Results[Info]) -> Iterator[Exhibit]:
    method = "Test accuracy, paired by seed, with 95% intervals and Holm's p over this table."
    for claim, question in questions(results).items():
        if family := results.conclusions["claims"][claim]:
            note = f"{answer(results, claim)} {method}".strip()
            yield Exhibit(title=question, note=note, table=contrasts_table("difference", family))


def _side_by_side(results: Results[Info]) -> Exhibit:
    asked = results.detail(Detail.HOPS) if results.has(Detail.HOPS) else pd.DataFrame({"hops": []})
    hops, variants = sorted(asked["hops"].unique()), results.scored_variants
    rows = [
        [
            results.label(x),
            parameter_count(results, x),
            *_across(asked, x, "hops", hops, "accuracy"),
        ]
        for x in variants
    ]
    note = "Test accuracy in %. Hops are the program's relate steps, plus one."
    table = Table(["variant", "parameters", *map(_hops, hops)], rows)
    return Exhibit(title="Size, and accuracy by hops", note=note, table=table)


def _kind_by_hops(results: Results[Info]) -> Iterator[Exhibit]:
    if not results.has(Detail.HOPS) or "kind" not in (asked := results.detail(Detail.HOPS)):
        return
    hops = sorted(asked["hops"].unique())
    rows = [
        [f"{kind}: {results.label(variant)}", *_across(own, variant, "hops", hops, "accuracy")]
        for kind, own in asked.groupby("kind")
        for variant in results.scored_variants
    ]
    note = "Test accuracy in %. Along a row, only the number of hops changes."
    table = Table(["kind and variant", *map(_hops, hops)], rows)
    yield Exhibit(title="Accuracy by kind and hops", note=note, table=table, folded=True)


def _by_word(results: Results[Info]) -> Iterator[Exhibit]:
    if not results.has(Detail.WORDS):
        return
    words = results.detail(Detail.WORDS)
    steps = [x for x in range(len(REACHED)) if (words["steps"] == x).any()]
    variants = [x for x in results.scored_variants if (words["variant"] == x).any()]
    header = [REACHED[x] for x in steps]
    note = (
        "The weight on one needed object, in %, in test questions that follow a relation. "
        f"Flat attention gives it {100 * words['mass_chance'].mean():.1f}. Matching words can find "
        "the object that is named. To find the others, some layer must follow the relations."
    )

    def row(title: str, own: pd.DataFrame, variant: str) -> list[str]:
        return [title, *_across(own, variant, "steps", steps, "mass")]

    rows = [row(results.label(x), words, x) for x in variants]
    yield Exhibit(title="Where the words look", note=note, table=Table(["variant", *header], rows))
    rows = [
        row(f"“{word}”: {results.label(variant)}", own, variant)
        for word in words["word"].value_counts().index[:WORDS_SHOWN]
        for own in [words.loc[words["word"] == word]]
        for variant in variants
    ]
    table = Table(["word and variant", *header], rows)
    yield Exhibit(title="Where each word looks", note=note, table=table, folded=True)


def _across(
    rows: pd.DataFrame, variant: str, key: str, values: list[int], metric: str
) -> list[str]:
    """A variant's estimate at each value of a column."""
    own = rows.loc[rows["variant"] == variant] if values else rows
    parts = (own.loc[own[key] == value] for value in values)
    return [
        format_estimate(metric, Measurement.of(x, metric).estimate()) if len(x) else ABSENT
        for x in parts
    ]


def _hops(count: int) -> str:
    return "1 hop" if count == 1 else f"{count} hops"


def _by_group(results: Results[Info]) -> Iterator[Exhibit]:
    for key in filter(results.has, (Detail.KIND, Detail.HOPS)):
        rows = [
            [str(name), *row]
            for name, runs in results.detail(key).groupby(str(key))
            for row in estimates_by_variant(results, runs, [*BY_GROUP])
        ]
        table = Table([str(key), "variant", "questions", *BY_GROUP.values()], rows)
        yield Exhibit(title=f"By {key}", note="On the test set, in %.", table=table, folded=True)


def panels(results: Results[Info]) -> list[Panel]:
    found = [accuracy_against_ft(results)] if has_evidence(results) else []
    gains = results.conclusions["gains_by_hops"]
    return [*found, _gain_by_hops(gains)] if any(gains.values()) else found


def _gain_by_hops(gains: dict[str, dict]) -> Panel:
    figure, hops = Figure((HALF, TALL)), np.array([*gains], int)
    axes = figure.subplots()
    for index, encoder in enumerate(next(iter(gains.values()))):
        ends = [[own[encoder][x] for own in gains.values()] for x in ("mean", "low", "high")]
        mean, low, high = 100 * np.array(ends, float)
        look = {"color": COLOURS[index], "marker": MARKERS[index], "capsize": 3}
        margins = [mean - low, high - mean]
        axes.errorbar(hops + 0.06 * index - 0.03, mean, margins, label=encoder, **look)
    axes.axhline(0, color=GREY, linewidth=0.8, linestyle="--")
    axes.set(xticks=hops, xlabel="hops", ylabel="aligned less fusion, in points")
    add_legend(figure)
    caption = (
        "Paired by seed, with 95% intervals. If alignment only selects, and does no reasoning, "
        "its gain should not grow with the hops."
    )
    return Panel(title="The gain from alignment by hops", caption=caption, figure=figure)


# The source's charts, and so its figures, are lost.
FIGURES = Figures(
    headline=headline,
    describe=describe,
    exhibits=exhibits,
    panels=panels,
    drawing_key=lambda info: (
        "A card is an object. A line is a relation, and is dark between two that are needed."
    ),
)
