"""The mosaic study's part of the report."""

import numpy as np
from matplotlib.figure import Figure

from ....core.results import Detail, Results
from ....core.settings import method_of
from ....metrics.outcomes import OUTCOMES
from ....report.classes import class_exhibit, class_figure
from ....report.look import HALF, INK, TALL, add_legend, in_percent, line_style
from ....report.parts import Exhibit, Panel
from ....report.plots import accuracy_against_ft
from ....report.study import Figures
from ..settings import Info
from .paper import published
from .plane import plane_maps

FULL_SIZES = {"CIFAR-10": 60_000, "CIFAR-100": 60_000, "MNIST": 70_000}
_FILLS = {"ftpt": "#8fc1ee", "ffpt": "#ffa90e", "ftpf": "#c9b3e0", "ffpf": "#c4c8cf"}


def describe(results: Results[Info]) -> list[str]:
    return [_data(results), _models(results)]


def exhibits(results: Results[Info]) -> list[Exhibit]:
    return [class_exhibit(results)] if results.has(Detail.CLASSES) else []


def panels(results: Results[Info]) -> list[Panel]:
    by_class = [class_figure(results)] if results.has(Detail.CLASSES) else []
    own = [threshold_curve(results), outcome_shares(results), *plane_maps(results)]
    return [accuracy_against_ft(results), *by_class, *own]


def drawing_key(info: Info) -> str:
    if info.pools:
        return ""
    return "Each segment is a black dot, on a map of the classes: foreground blue, background grey."


def _data(results: Results[Info]) -> str:
    info, examples = results.info, results.about["examples"]
    text = (
        f"Each mosaic has {info.segments} segments from {info.source}. One, the foreground, "
        f"is of class {', '.join(info.classes[:-1])} or {info.classes[-1]} and sets the "
        f"label. Training sees only that label. There are {examples['train']:,} training and "
        f"{examples['test']:,} test mosaics."
    )
    if info.pools:
        text += f" The test mosaics use {info.images['test']:,} images that training never saw."
        full_size = FULL_SIZES.get(info.source, info.source_images)
        if info.source_images != full_size:
            text += (
                f" This copy has {info.source_images:,} images and the official set "
                f"{full_size:,}, so these results are not comparable with published ones."
            )
    return " ".join([text, *info.notes])


def _models(results: Results[Info]) -> str:
    about, train = results.about, results.about["train"]
    methods = {method_of(name): x["about"] for name, x in about.get("variants", {}).items()}
    text = "".join(f"{method} is {meaning}. " for method, meaning in methods.items())
    text += "The number is the layer of the focus network whose output is averaged; 0 is the input."
    if backbone := about["data"].get("backbone"):
        text += f" The input is the mean of an image's features in a frozen {backbone}."
    if not train["focus_channels"] and not train["focus_widths"]:
        text += " The focus network is linear here, which makes the evidence harder to single out."
    if bias_free := [name for name in ("focus", "classifier") if not train[f"{name}_bias"]]:
        text += f" There are no biases in the {' and '.join(bias_free)} layers."
        if results.info.source == "Gaussians":
            text += (
                " That causes most of the gap between accuracy and FT on this data: with biases "
                "and standardised inputs it nearly closes."
            )
    if train["shared_backgrounds"]:
        count = train["shared_backgrounds"]
        text += f" In training, the mosaics of a batch share {count} background images."
        if train["refills"] > 1:
            text += f" Each foreground is shown among {train['refills']} draws of them."
    return text


def outcome_shares(results: Results[Info]) -> Panel:
    variants = results.scored_variants
    figure = Figure((HALF, TALL))
    axes = figure.subplots()
    start, names = np.zeros(len(variants)), list(map(results.label, variants))
    for outcome, meaning in OUTCOMES.items():
        shares = np.array([results.mean(variant, outcome) for variant in variants])
        # The two wrong outcomes are alike to a colour-blind eye, so one is hatched.
        hatch = {"hatch": "//" * (outcome == "ftpf"), "edgecolor": "white", "linewidth": 0}
        bars = axes.barh(names, shares, left=start, color=_FILLS[outcome], label=meaning, **hatch)
        labels = [f"{100 * share:.1f}" if share >= 0.07 else "" for share in shares]
        axes.bar_label(bars, labels, label_type="center", color=INK)
        start += shares
    axes.set(xlim=(0, 1), ylim=(len(variants) - 0.5, -0.5))
    in_percent(axes, "x")
    add_legend(figure)
    return Panel(
        title="Focus and prediction",
        caption="Test mosaics, split by whether the focus is true or false (FT, FF) and whether "
        "the prediction is (PT, PF). FFPT is the failure that accuracy hides.",
        figure=figure,
    )


def threshold_curve(results: Results[Info]) -> Panel:
    figure = Figure((HALF, TALL))
    axes = figure.subplots()
    curves = results.detail(Detail.THRESHOLDS).pivot_table(
        "share", "threshold", "variant", aggfunc="mean"
    )
    for variant in results.scored_variants:
        axes.plot(curves[variant], **line_style(results, variant))
    axes.set(xlabel="threshold", ylabel="mosaics above it", xlim=(0, 1), ylim=(0, 1.03))
    in_percent(axes, "y")
    add_legend(figure)
    return Panel(
        title="Weight on the foreground",
        caption="The share of test mosaics whose foreground gets more weight than the threshold, "
        "as in figure 5 of the paper's supplement. Means over seeds.",
        figure=figure,
    )


FIGURES = Figures(
    describe=describe,
    published=published,
    exhibits=exhibits,
    panels=panels,
    drawing_key=drawing_key,
    sparsity_metrics=("nnz", "dist", "entropy", "spread"),
    test_splits={
        "test": "On the test set",
        "test_seen": "The published way: new mosaics of images seen in training",
    },
)
