"""The pooling study's part of the report."""

import numpy as np
from matplotlib.figure import Figure

from ...core.results import Detail, Results
from ...report.findings import constant, listing
from ...report.look import GREY, HALF, INK, SMALL, TALL, add_legend, mark_style, shorten
from ...report.numbers import format_difference
from ...report.parts import Exhibit, Panel, Table
from ...report.pictures import (
    baseline_exhibits,
    has_evidence,
    maps_over_pictures,
    source_of_features,
)
from ...report.study import Figures
from ...report.tables import (
    contrasts_table,
    estimates_by_variant,
    titled_table,
)
from .settings import VARIANTS, Info

SETS = ("birds", "cars", "aircraft", "indoor")
# Nakka and Salzmann (2018): accuracy in %, for each pooling in order, on each of the sets.
PUBLISHED = {
    "box": (
        (79.9, 88.4, 86.9),
        (77.2, 90.3, 85.0),
        (74.4, 89.1, 85.6),
        (80.5, 91.2, 89.3),
        (82.4, 89.8, 88.0),
        (85.5, 93.5, 89.2),
    ),
    "none": (
        (76.0, 82.8, 82.3, 76.6),
        (77.0, 87.4, 81.4, 77.2),
        (68.9, 85.2, 79.9, 76.1),
        (76.9, 90.6, 88.3, 76.6),
        (80.6, 89.4, 86.4, 79.2),
        (84.3, 92.8, 88.8, 81.2),
    ),
}
TITLES = {
    "none": "Published, on whole pictures",
    "box": "Published, cut to the box",
}


def headline(results: Results[Info]) -> str:
    accuracy = results.mean(results.chosen, "accuracy")
    name = results.label(results.chosen)
    sentences = [f"{name} is right on {accuracy:.1%} of test pictures{constant(results)}."]
    if results.about["data"]["crop"] == "box":
        sentences.append("The pictures are cut to their boxes, so only parts can be scored.")
    elif not has_evidence(results):
        sentences.append("No test picture has a box, so only accuracy is scored.")
    cells = {k: format_difference(x) for k, x in results.conclusions["gains"].items()}
    if gains := [f"{name} is {points} ({verdict})" for name, (points, _, verdict) in cells.items()]:
        sentences.append(f"In points of accuracy, {listing(gains)}.")
    return " ".join(sentences)


def describe(results: Results[Info]) -> list[str]:
    about = results.about
    info, data, examples = results.info, about["data"], about["examples"]
    source, tiles = source_of_features(data), data.get("tiles", 1)
    layout = (
        f"Each photograph is one of {tiles}×{tiles} tiles, among the backgrounds of others."
        if tiles > 1
        else "Photographers centre their subject, so read mass before FT, and both beside the "
        "centre prior."
    )
    return [
        f"There are {len(info.classes)} classes, with {examples['train']:,} training and "
        f"{examples['test']:,} test pictures, seen as {info.grid[0]}×{info.grid[1]} cells "
        f"through {source}. The evidence is the object's box. {layout} {' '.join(info.notes)}",
        " ".join(f"{name} is {x['about']}." for name, x in about["variants"].items())
        + " A control has flat attention.",
    ]


def exhibits(results: Results[Info]) -> list[Exhibit]:
    found = [*baseline_exhibits(results), _of_the_source(results.about["data"]["crop"])]
    if gains := results.conclusions["gains"]:
        note = (
            "Test accuracy, paired by seed, with 95% intervals. Each p has Holm's correction, and "
            "a difference is significant below 0.05. A test takes two seeds."
        )
        table = contrasts_table("difference", gains)
        found.insert(0, Exhibit(title="What attention adds", note=note, table=table))
    titles = {
        "accuracy": "over pictures",
        "accuracy_constant": "constant",
        "class_accuracy": "mean over classes",
    }
    table = titled_table(results, titles)
    note = f"In %. Over classes, a constant answer has {100 / len(results.info.classes):.1f}."
    found.append(Exhibit(title="Accuracy by class", note=note, table=table, folded=True))
    return [*found, _by_part(results)] if results.has(Detail.PARTS) else found


def _of_the_source(crop: str) -> Exhibit:
    rows = [[x, *map(str, values)] for x, values in zip(VARIANTS, PUBLISHED[crop], strict=True)]
    note = (
        "Accuracy in %. Nakka and Salzmann (2018) fine-tune VGG-16 on the full sets, so "
        "results on a sample, other data or another backbone are not comparable."
    )
    table = Table(["pooling", *SETS[: len(rows[0]) - 1]], rows)
    return Exhibit(title=TITLES[crop], note=note, table=table, folded=True)


def _by_part(results: Results[Info]) -> Exhibit:
    parts = results.detail(Detail.PARTS)
    parts = parts.loc[parts["variant"].isin(results.contenders)]
    rows = [
        [str(name), *row]
        for name, own in parts.groupby("part")
        for row in estimates_by_variant(results, own, ("mass", "mass_chance", "centre_chance"))
    ]
    table = Table(["part", "variant", "pictures", "mass", "chance", "centre prior"], rows)
    note = "The weight on the cell of each visible part, in %."
    return Exhibit(title="By part", note=note, table=table, folded=True)


def panels(results: Results[Info]) -> list[Panel]:
    found = [maps_over_pictures(results)]
    if vlads := [x for x in results.scored_variants if x.endswith("VLAD")]:
        found.append(_similarity(results, vlads))
    return [*found, _parts(results)] if results.has(Detail.PARTS) else found


def _similarity(results: Results[Info], variants: list[str]) -> Panel:
    rows = {x: (x, "") for x in variants}
    if "Att-NetVLAD" in variants:
        rows["Att-NetVLAD,\nmade flat"] = "Att-NetVLAD", "_flat"
    figure = Figure((HALF, TALL))
    axes, places = figure.subplots(), np.arange(len(rows))
    for offset, pairs, colour in ((-0.2, "within", INK), (0.2, "between", "#b9bec9")):
        means = [results.mean(variant, pairs + suffix) for variant, suffix in rows.values()]
        bars = axes.bar(places + offset, means, 0.38, color=colour, label=f"{pairs} classes")
        axes.bar_label(bars, fmt="%.3f", size=SMALL)
    axes.set_xticks(places, [*rows])
    axes.set(ylabel="mean cosine")
    add_legend(figure)
    caption = (
        "The cosine between the VLAD descriptors of two test pictures, over all pairs and seeds. "
        "The source argues that attention makes the residuals of one class point the same way."
    )
    return Panel(title="Similarity of the residuals", caption=caption, figure=figure)


def _parts(results: Results[Info]) -> Panel:
    parts = results.detail(Detail.PARTS)
    ratios = parts.assign(
        own=parts["mass"] / parts["mass_chance"],
        centre=parts["centre_chance"] / parts["mass_chance"],
    )
    means = ratios.pivot_table("own", "part", "variant")[results.contenders]
    means = means.sort_values(results.contenders[-1])
    figure, places = Figure((HALF, TALL)), np.arange(len(means))
    axes = figure.subplots()
    for variant in results.contenders:
        axes.scatter(means[variant], places, s=12, label=variant, **mark_style(results, variant))
    if (centre := ratios.groupby("part")["centre"].mean()[means.index]).notna().any():
        axes.scatter(centre, places, color=GREY, marker="|", label="centre prior")
    axes.axvline(1, color=GREY, linewidth=0.8, linestyle=":")
    axes.set_yticks(places, [*map(shorten, means.index)])
    axes.set(xlabel="times chance", xlim=(0, None))
    add_legend(figure)
    caption = "The weight on each visible part's cell, as a multiple of flat attention's."
    return Panel(title="Attention by part", caption=caption, figure=figure)


# The source's schedule is unknown, so its tables stand apart from ours.
FIGURES = Figures(
    headline=headline,
    describe=describe,
    exhibits=exhibits,
    panels=panels,
    drawing_key=lambda info: "The picture is stretched to a square, as the model sees it.",
)
