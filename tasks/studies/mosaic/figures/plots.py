"""The paper's two views of focus: four outcomes, and the weight on the foreground."""

import numpy as np
from matplotlib.figure import Figure

from ....report.look import HALF, INK, in_percent, line_style
from ....report.parts import Panel
from ....score.breakdown import OUTCOMES
from ....score.results import Results

_FILLS = {"ftpt": "#8fc1ee", "ffpt": "#ffa90e", "ftpf": "#c9b3e0", "ffpf": "#c4c8cf"}


def outcome_shares(results: Results) -> Panel:
    variants = results.scored_variants
    figure = Figure((HALF, 3.9))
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
    figure.legend(loc="outside upper center", ncols=2)
    return Panel(
        title="Focus and prediction",
        caption="Test mosaics, split by whether the focus is true or false (FT, FF) and whether "
        "the prediction is (PT, PF). FFPT is the failure that accuracy hides.",
        figure=figure,
    )


def threshold_curve(results: Results) -> Panel:
    figure = Figure((HALF, 3.9))
    axes = figure.subplots()
    curves = results.detail("thresholds").pivot_table(
        "share", "threshold", "variant", aggfunc="mean"
    )
    for variant in results.scored_variants:
        axes.plot(curves[variant], **line_style(results, variant))
    axes.set(xlabel="threshold", ylabel="mosaics above it", xlim=(0, 1), ylim=(0, 1.03))
    in_percent(axes, "y")
    figure.legend(loc="outside right upper")
    return Panel(
        title="Weight on the foreground",
        caption="The share of test mosaics whose foreground gets more weight than the threshold, "
        "as in figure 5 of the paper's supplement. Means over seeds.",
        figure=figure,
    )
