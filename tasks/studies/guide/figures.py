"""The guide study's part of the report."""

import math

import numpy as np
from matplotlib.figure import Figure

from ...core.results import Detail, Results
from ...metrics.judge import SHORTCUT
from ...report.findings import constant, listing
from ...report.look import GREY, HALF, INK, TALL, add_legend, in_percent, mark_style, shorten
from ...report.numbers import ABSENT, format_value
from ...report.parts import Exhibit, Panel, Table
from ...report.pictures import baseline_exhibits, maps_over_pictures
from ...report.study import Figures
from ...report.tables import contrasts_table
from ...report.verdicts import format_share
from .settings import PLAIN, TWIN, Info

SHOWN_SUBGROUPS = 20
PLANTED = {
    "mark": "a striped square in the corner",
    "background": "a drawn background",
}


def headline(results: Results[Info]) -> str:
    chosen, name = results.chosen, results.label(results.chosen)
    accuracy = results.mean(chosen, "accuracy")
    sentences = [f"{name} is right on {accuracy:.1%} of test pictures{constant(results)}."]
    if results.info.subgroups:
        others = [x for x in (PLAIN, TWIN) if x != chosen and x in results.scored_variants]
        beside = [f"{results.mean(x, 'worst_group'):.1%} for {results.label(x)}" for x in others]
        against = f", against {listing(beside)}" if beside else ""
        sentences.append(f"Its worst group has {results.mean(chosen, 'worst_group'):.1%}{against}.")
    words = {x: _shortcut(results, x)[0] for x in results.scored_variants}
    if cheaters := [results.label(x) for x, word in words.items() if word == "yes"]:
        sentences.append(f"A shortcut is shown for {listing(cheaters)}.")
    return " ".join(sentences)


def describe(results: Results[Info]) -> list[str]:
    info, data, examples = results.info, results.about["data"], results.about["examples"]
    data_text = (
        f"{data['model']} starts from {data['weights']} weights. It learns {len(info.classes)} "
        f"classes from {examples['train']:,} pictures of {info.name}, at {info.size} pixels, and "
        f"its map has {info.grid[0]}×{info.grid[1]} cells."
    )
    if info.plant in PLANTED:
        data_text += (
            f" In {data['bias']:.0%} of the training and validation pictures, "
            f"{PLANTED[info.plant]} gives the class away. Each test photograph is shown twice: "
            f"with its own class's {info.plant}, and with another's."
        )
    return [
        " ".join([data_text, *info.notes]),
        " ".join(f"{name} is {x['about']}." for name, x in results.about["variants"].items())
        + " Runs and variants are chosen by their validation loss. Validation is as biased as "
        "training, but also shows its masked objects on the backgrounds of other classes. No test "
        "picture's mask reaches a model.",
    ]


def exhibits(results: Results[Info]) -> list[Exhibit]:
    rows = [[results.label(x), *_shortcut(results, x)] for x in results.scored_variants]
    note = (
        "Every cell that touches the evidence is blanked, as in an audit. It is a shortcut if over "
        f"{SHORTCUT:.0%} of the answer's margin is left, by the whole 95% interval."
    )
    table = Table(["variant", "shortcut", "margin left, %"], rows)
    found = [Exhibit(title="Can it answer without the evidence", note=note, table=table)]
    less = results.conclusions["worst_group_less"].items()
    if gains := {f"{own} less {other}": x for other, each in less for own, x in each.items()}:
        note = (
            "Accuracy in each run's worst subgroup, paired by seed, with 95% intervals. Each p has "
            "Holm's correction over the cures. A test takes two seeds."
        )
        table = contrasts_table("difference", gains)
        found.append(Exhibit(title="What a cure gains in the worst group", note=note, table=table))
    if results.info.subgroups:
        found.append(_by_subgroup(results))
    return [*found, *baseline_exhibits(results)]


def _shortcut(results: Results[Info], variant: str) -> list[str]:
    entry = results.conclusions["models"][variant]
    word, size = entry["verdicts"]["shortcut"], entry["sizes"]["shortcut"]
    return [word, format_share(size)] if word else [ABSENT, ABSENT]


def _by_subgroup(results: Results[Info]) -> Exhibit:
    examples, variants = (
        results.detail(Detail.SUBGROUPS).query("subgroup >= 0"),
        results.scored_variants,
    )
    means = examples.pivot_table("accuracy", "subgroup", "variant")[variants]
    worst = np.sort(means.min(axis=1).nsmallest(SHOWN_SUBGROUPS).index)
    counts = examples.groupby("subgroup")["id"].nunique()
    rows = [
        [
            shorten(results.info.subgroups[int(x)], 60),
            str(counts[x]),
            *(format_value("accuracy", means[variant][x]) for variant in variants),
        ]
        for x in worst
    ]
    table = Table(["subgroup", "pictures", *map(results.label, variants)], rows)
    note = f"Test accuracy in %, as a mean over seeds, in at most the {SHOWN_SUBGROUPS} worst."
    return Exhibit(title="By subgroup", note=note, table=table)


def panels(results: Results[Info]) -> list[Panel]:
    is_tested = any(not math.isnan(results.mean(x, "shortcut")) for x in results.scored_variants)
    return [*([_against_shortcut(results)] if is_tested else []), maps_over_pictures(results)]


def _against_shortcut(results: Results[Info]) -> Panel:
    metric = "worst_group" if results.info.subgroups else "accuracy"
    figure, runs = Figure((HALF, TALL)), results.runs.query("split == 'test' and status == 'ok'")
    axes = figure.subplots()
    for variant in results.scored_variants:
        look, seeds = mark_style(results, variant), runs.loc[runs["variant"] == variant]
        axes.scatter(seeds["shortcut"], seeds[metric], s=8, alpha=0.55, linewidths=0, **look)
        mean, label = (
            [results.mean(variant, x) for x in ("shortcut", metric)],
            results.label(variant),
        )
        axes.scatter(*mean, s=36, edgecolors=INK, linewidths=0.6, label=label, zorder=3, **look)
    axes.axvline(SHORTCUT, color=GREY, linewidth=0.8, linestyle="--")
    axes.set(xlabel="margin left without the evidence", ylabel=metric.replace("_", " "))
    in_percent(axes, "xy")
    add_legend(figure)
    caption = (
        "Large marks are means and small ones are seeds. Right of the dashed line, a model has a "
        "shortcut."
    )
    return Panel(title="Accuracy against the shortcut", caption=caption, figure=figure)


FIGURES = Figures(
    headline=headline,
    describe=describe,
    exhibits=exhibits,
    panels=panels,
    drawing_key=lambda info: "The picture is stretched to a square, as the model sees it.",
)
