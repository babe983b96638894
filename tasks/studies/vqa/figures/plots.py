"""The models side by side, and the gain from alignment by hops."""

import numpy as np
from matplotlib.figure import Figure

from ....report.look import COLOURS, GREY, HALF, MARKERS
from ....report.parts import Panel
from ....report.pictures import has_evidence
from ....report.plots import accuracy_against_ft
from ....score.results import Results


def panels(results: Results) -> list[Panel]:
    found = [accuracy_against_ft(results)] if has_evidence(results) else []
    gains = results.conclusions["gains_by_hops"]
    return [*found, _gain_by_hops(gains)] if any(gains.values()) else found


def _gain_by_hops(gains: dict[str, dict]) -> Panel:
    figure, hops = Figure((HALF, 3.9)), np.array([*gains], int)
    axes = figure.subplots()
    for index, encoder in enumerate(next(iter(gains.values()))):
        ends = [[own[encoder][x] for own in gains.values()] for x in ("mean", "high")]
        mean, high = 100 * np.array(ends, float)
        look = {"color": COLOURS[index], "marker": MARKERS[index], "capsize": 3}
        axes.errorbar(hops + 0.06 * index - 0.03, mean, high - mean, label=encoder, **look)
    axes.axhline(0, color=GREY, linewidth=0.8, linestyle="--")
    axes.set(xticks=hops, xlabel="hops", ylabel="aligned less fusion, in points of accuracy")
    figure.legend(loc="outside right upper")
    caption = (
        "Paired by seed, with 95% intervals. If alignment only selects, and does no reasoning, "
        "its gain should not grow with the hops."
    )
    return Panel(title="The gain from alignment by hops", caption=caption, figure=figure)
