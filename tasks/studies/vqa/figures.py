"""The VQA study's part of the report."""

from collections.abc import Iterator

import numpy as np
from matplotlib.figure import Figure

from ...core.results import Detail, Results
from ...report.findings import constant
from ...report.look import COLOURS, GREY, HALF, MARKERS
from ...report.parts import Exhibit, Panel, Table
from ...report.pictures import has_evidence
from ...report.plots import accuracy_against_ft
from ...report.study import Figures
from ...report.tables import contrasts_table, estimates_by_variant, parameter_count
from .settings import MODELS, Info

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
BY_GROUP = {"accuracy": "accuracy", "ft": "FT", "mass": "mass", "mass_chance": "chance"}


def headline(results: Results[Info]) -> str:
    best, accuracy = results.chosen, results.mean(results.chosen, "accuracy")
    sentence = f"{best} is right on {accuracy:.1%} of test questions{constant(results)}"
    if "question-only" in results.scored_variants and best != "question-only":
        sentence += (
            f", against {results.mean('question-only', 'accuracy'):.1%} from the question alone"
        )
    sentences = [f"{sentence}.", *["No question marks its objects."] * (not has_evidence(results))]
    answers = (
        f"{text} {found}" for claim, text in QUESTIONS.items() if (found := answer(results, claim))
    )
    return " ".join([*sentences, *answers])


def answer(results: Results[Info], claim: str) -> str:
    """Yes only if every contrast behind the claim is significant, in its favour."""
    family = results.conclusions["claims"][claim]
    verdicts = [
        x["verdict"] for name, x in family.items() if claim != "encoders" or ":" not in name
    ]
    if not verdicts:
        return ""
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
    return [*_claims(results), _side_by_side(results), *_by_group(results)]


def _claims(results: Results[Info]) -> Iterator[Exhibit]:
    method = "Test accuracy, paired by seed, with 95% intervals and Holm's p over this table."
    for claim, question in QUESTIONS.items():
        if family := results.conclusions["claims"][claim]:
            note = f"{answer(results, claim)} {method}".strip()
            yield Exhibit(title=question, note=note, table=contrasts_table("difference", family))


def _side_by_side(results: Results[Info]) -> Exhibit:
    header = ["variant", "parameters"]
    rows = [[results.label(x), parameter_count(results, x)] for x in results.scored_variants]
    for hops, runs in (
        results.detail(Detail.HOPS).groupby("hops") if results.has(Detail.HOPS) else ()
    ):
        header.append(f"{hops} hop{'s' * (hops != 1)}")
        for row, [*_, cell] in zip(
            rows, estimates_by_variant(results, runs, ["accuracy"]), strict=True
        ):
            row.append(cell)
    note = "Test accuracy in %. Hops are the program's relate steps, plus one."
    return Exhibit(title="Size, and accuracy by hops", note=note, table=Table(header, rows))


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
    figure, hops = Figure((HALF, 3.9)), np.array([*gains], int)
    axes = figure.subplots()
    for index, encoder in enumerate(next(iter(gains.values()))):
        ends = [[own[encoder][x] for own in gains.values()] for x in ("mean", "low", "high")]
        mean, low, high = 100 * np.array(ends, float)
        look = {"color": COLOURS[index], "marker": MARKERS[index], "capsize": 3}
        margins = [mean - low, high - mean]
        axes.errorbar(hops + 0.06 * index - 0.03, mean, margins, label=encoder, **look)
    axes.axhline(0, color=GREY, linewidth=0.8, linestyle="--")
    axes.set(xticks=hops, xlabel="hops", ylabel="aligned less fusion, in points of accuracy")
    figure.legend(loc="outside right upper")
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
