"""What an audit adds to the report on a set of maps: effects, curves, classes and sizes."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from ..datasets.maps.examples import Examples
from ..metrics.intervals import Measurement
from ..metrics.map_sets import Judged
from .look import ATTENTION, COLOURS, GREY, HALF, INK, WIDE, in_percent, shorten
from .maps import INTERVALS, SHOWN, Parts, draw_overlay, label, scores_table
from .numbers import ABSENT, format_estimate, format_value, title_of
from .parts import Exhibit, Panel, Table
from .plots import forest

SIZES = {"under 10%": 0.1, "10 to 25%": 0.25, "25 to 50%": 0.5, "over 50%": 1.1}


def subject(summary: Mapping[str, Any]) -> str:
    accuracy = "" if summary["accuracy"] is None else f" Accuracy is {summary['accuracy']:.1%}."
    shown = f"{summary['n']:,} examples of {summary['data']}, in the {summary['view']} view"
    return f"{summary['model']}, on {shown}.{accuracy}"


def build_parts(examples: Examples, judged: Judged) -> Parts:
    summary, scores = judged.summary, judged.scores.dropna(subset="mass")
    exhibits, panels = [], [_intervals(summary), _side_by_side(examples, judged)]
    if len(judged.heads) and judged.heads["effect"].notna().any():
        exhibits.append(leading_heads(judged.heads))
        panels.insert(0, _mass_against_effect(judged.heads))
    sizes = pd.cut(scores["mass_chance"].round(4), [-1, *SIZES.values()], labels=[*SIZES])
    exhibits.append(_mass_by("the object's share of the view", "size", scores, sizes, summary))
    for column, title in (("label", "label"), ("explained", "the model's top class")):
        if column in scores:
            exhibits.append(_mass_by(title, "class", scores, scores[column], summary))
            break
    if "curves" in summary:
        note = (
            f"The area under each curve, in %, with {INTERVALS}. A map that finds what the answer "
            "needs has a low deletion and a high insertion."
        )
        table = scores_table(summary, {x: x for x in ("deletion", "insertion")})
        exhibits.append(Exhibit(title="Deletion and insertion", note=note, table=table))
        panels.append(_curves(summary["curves"]))
    return Parts(subject(summary), exhibits, panels)


def leading_heads(heads: pd.DataFrame) -> Exhibit:
    leading = heads.dropna(subset="effect_exact").sort_values("effect", ascending=False)
    rows = [
        [
            f"layer {x['layer']}, head {x['head']}",
            *(format_value(name, x[name]) for name in ("mass", "mass_chance")),
            *(f"{x[name]:+z.3f}" for name in ("effect", "effect_exact")),
        ]
        for x in leading.to_dict("records")
    ]
    note = (
        "An effect is the fall in the answer's logit when the head's weight on the evidence moves "
        "to the other segments: to first order on every example, and really done on the sample."
    )
    table = Table(["head", "mass", "chance", "effect", "exact"], rows)
    return Exhibit(title="Heads with the largest effects", note=note, table=table)


def _mass_by(
    what: str, title: str, scores: pd.DataFrame, groups: Any, summary: Mapping[str, Any]
) -> Exhibit:
    rows = []
    for group, own in scores.assign(seed=0).groupby(groups, observed=True):
        each, masses = own.drop_duplicates("id"), []
        for name in summary["maps"]:
            part = own.loc[own["map"] == name]
            estimate = Measurement.of(part, "mass").estimate()
            masses.append(format_estimate("mass", estimate) if len(part) else ABSENT)
        chance = format_value("mass", each["mass_chance"].mean())
        rows.append([str(group), str(len(each)), chance, *masses])
    header = [title, "examples", "chance", *(label(k, x) for k, x in summary["maps"].items())]
    note = f"By {what}. In %, with {INTERVALS}."
    table = Table(header, rows)
    return Exhibit(title=f"Mass by {title}", note=note, table=table, folded=len(rows) > 12)


def _mass_against_effect(heads: pd.DataFrame) -> Panel:
    figure = Figure((HALF, 3.9))
    axes, leading = figure.subplots(), heads.dropna(subset="effect_exact")
    dots = axes.scatter(heads["mass"], heads["effect"], s=22, c=heads["layer"], cmap="cividis")
    axes.vlines(leading["mass"], leading["effect"], leading["effect_exact"], GREY, linewidth=0.6)
    axes.scatter(leading["mass"], leading["effect_exact"], s=18, c=ATTENTION, marker="x")
    for x in leading.loc[leading["effect"].abs().nlargest(5).index].to_dict("records"):
        place = {"xytext": (4, 3), "textcoords": "offset points", "size": 7, "color": INK}
        axes.annotate(f"{x['layer']}.{x['head']}", (x["mass"], x["effect"]), **place)
    axes.axhline(0, color=GREY, linewidth=0.8)
    axes.axvline(heads["mass_chance"].mean(), color=GREY, linewidth=0.8, linestyle=":")
    axes.set(xlabel="mass", ylabel="effect on the logit")
    in_percent(axes, "x")
    figure.colorbar(dots, label="layer").ax.locator_params(axis="y", integer=True)
    caption = (
        "A dot for each head. Right of the dotted line it beats chance, and above zero its weight "
        "on the evidence helps the answer. Crosses are exact effects."
    )
    return Panel(title="Mass against effect", caption=caption, figure=figure)


def _intervals(summary: Mapping[str, Any]) -> Panel:
    entries = {label(name, entry): entry for name, entry in summary["maps"].items()}
    metrics = ("mass", "ft", "average_precision", "auroc")
    columns = {title_of(x): [(own[x], True) for own in entries.values()] for x in metrics}
    figure = forest([*entries], columns, "%")
    for axes, metric in zip(figure.axes, metrics, strict=True):
        chance = 100 * np.array([x[f"{metric}_chance"]["mean"] for x in entries.values()], float)
        axes.plot(chance, range(len(entries)), "|", color=GREY, markersize=10)
        axes.set_xlim(0, 100)
    caption = f"With {INTERVALS}. A grey stroke is chance."
    return Panel(title="The maps' scores", caption=caption, figure=figure, layout="wide")


def _side_by_side(examples: Examples, judged: Judged) -> Panel:
    counts = judged.scores.dropna(subset="mass")["id"].value_counts().sort_index()
    shown = counts.sample(frac=1, random_state=0).nlargest(SHOWN).index.tolist()
    figure = Figure((WIDE, len(judged.maps) * WIDE / SHOWN + 0.2))
    cells = figure.subplots(len(judged.maps), SHOWN, squeeze=False)
    for row, name in zip(cells, judged.maps, strict=True):
        row[0].set_ylabel(label(name, judged.summary["maps"][name]))
        for axes in row:
            axes.set(xticks=[], yticks=[], frame_on=False)
    for column, example in zip(cells.T, shown, strict=False):
        column[0].set_title(shorten(examples.names[example].rpartition("/")[2]), size=7)
        for axes, own in zip(column, judged.maps.values(), strict=True):
            if own.scored[example]:
                draw_overlay(axes, examples, example, own.read(example))
    caption = "Examples drawn at random. Brighter is more weight, and blue outlines the evidence."
    return Panel(title="The maps side by side", caption=caption, figure=figure, layout="wide")


def _curves(curves: Mapping[str, Mapping[str, list[float]]]) -> Panel:
    figure = Figure((WIDE, 3.4))
    titles = {"deletion": "top segments taken out", "insertion": "top segments put back"}
    for axes, (kind, title) in zip(figure.subplots(1, 2), titles.items(), strict=True):
        for colour, (name, own) in zip(COLOURS, curves.items(), strict=False):
            axes.plot(np.linspace(0, 1, len(own[kind])), own[kind], color=colour, label=name)
        axes.set(title=kind, xlabel=title, ylabel="the answer's probability")
        in_percent(axes, "xy")
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside right upper")
    caption = "Means over the sample. A segment that is out has its picture's mean colour."
    return Panel(title="Curves", caption=caption, figure=figure, layout="wide")
