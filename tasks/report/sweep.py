"""FT and accuracy against a swept setting of the data."""

import numpy as np
from matplotlib.figure import Figure

from ..score.results import Results
from .look import GREY, INK, WIDE, in_percent, line_style, mark_style
from .parts import Panel
from .tables import TITLES

WIDE_RANGE = 8  # values that span this factor get a logarithmic axis


def sweep_curves(results: Results) -> Panel:
    swept, values, cases = results.about["swept"], list(results.cases), results.cases.values()
    first = results.cases[values[0]]
    figure = Figure((WIDE, 3.9))
    for axes, metric in zip(figure.subplots(1, 2), ("ft", "accuracy"), strict=True):
        for variant in first.summary:
            found = [case.summary[variant]["test"][metric] for case in cases]
            mean, low, high = (
                np.array([x[k] for x in found], float) for k in ("mean", "low", "high")
            )
            look = line_style(first, variant) | mark_style(first, variant)
            axes.plot(values, mean, **look)
            axes.fill_between(values, low, high, color=look["color"], alpha=0.15, linewidth=0)
        if all(ceilings := [case.conclusions.get("ceiling", {}) for case in cases]):
            ceiling = [x[metric] for x in ceilings]
            axes.plot(values, ceiling, "_-.", color=INK, linewidth=1, label="Bayes rule")
        if metric == "ft":
            chance = [case.runs.query("split == 'test'")["ft_chance"].mean() for case in cases]
            axes.plot(values, chance, "_:", color=GREY, linewidth=1, label="chance")
        if 0 < WIDE_RANGE * values[0] <= values[-1]:
            axes.set_xscale("log")
            axes.minorticks_off()
        axes.set_xticks(values, [f"{value:g}" for value in values])
        axes.set(xlabel=swept, ylabel=TITLES.get(metric, metric), ylim=(0, 1.03))
        in_percent(axes, "y")
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside right upper")
    return Panel(
        title=f"FT and accuracy against {swept}",
        caption="On the test set. Lines are means over seeds, and bands their 95% intervals.",
        figure=figure,
        layout="wide",
    )
