"""The maps, the attention by part, and how alike the residuals are."""

import numpy as np
from matplotlib.figure import Figure

from ....report.look import GREY, HALF, INK, mark_style, shorten
from ....report.parts import Panel
from ....report.pictures import maps_over_pictures
from ....score.results import Results


def panels(results: Results) -> list[Panel]:
    found = [maps_over_pictures(results)]
    if vlads := [x for x in results.scored_variants if x.endswith("VLAD")]:
        found.append(_similarity(results, vlads))
    return [*found, _parts(results)] if results.has("parts") else found


def _similarity(results: Results, variants: list[str]) -> Panel:
    rows = {x: (x, "") for x in variants}
    if "Att-NetVLAD" in variants:
        rows["Att-NetVLAD,\nmade flat"] = "Att-NetVLAD", "_flat"
    figure = Figure((HALF, 3.9))
    axes, places = figure.subplots(), np.arange(len(rows))
    for offset, pairs, colour in ((-0.2, "within", INK), (0.2, "between", "#b9bec9")):
        means = [results.mean(variant, pairs + suffix) for variant, suffix in rows.values()]
        bars = axes.bar(places + offset, means, 0.38, color=colour, label=f"{pairs} classes")
        axes.bar_label(bars, fmt="%.3f", size=8)
    axes.set_xticks(places, [*rows])
    axes.set(ylabel="mean cosine")
    figure.legend(loc="outside upper center", ncols=2)
    caption = (
        "The cosine between the VLAD descriptors of two test pictures, over all pairs and seeds. "
        "The source argues that attention makes the residuals of one class point the same way."
    )
    return Panel(title="Similarity of the residuals", caption=caption, figure=figure)


def _parts(results: Results) -> Panel:
    parts = results.detail("parts")
    ratios = parts.assign(
        own=parts["mass"] / parts["mass_chance"],
        centre=parts["centre_chance"] / parts["mass_chance"],
    )
    means = ratios.pivot_table("own", "part", "variant")[results.contenders]
    means = means.sort_values(results.contenders[-1])
    figure, places = Figure((HALF, 3.9)), np.arange(len(means))
    axes = figure.subplots()
    for variant in results.contenders:
        axes.scatter(means[variant], places, s=22, label=variant, **mark_style(results, variant))
    if (centre := ratios.groupby("part")["centre"].mean()[means.index]).notna().any():
        axes.scatter(centre, places, color=GREY, marker="|", label="centre prior")
    axes.axvline(1, color=GREY, linewidth=0.8, linestyle=":")
    axes.set_yticks(places, [*map(shorten, means.index)])
    axes.set(xlabel="times chance", xlim=(0, None))
    figure.legend(loc="outside upper center", ncols=4)
    caption = "The weight on each visible part's cell, as a multiple of flat attention's."
    return Panel(title="Attention by part", caption=caption, figure=figure)
