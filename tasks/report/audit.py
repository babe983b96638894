"""What an audit adds to the report on a set of maps: effects, curves, classes, sizes and depths."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from ..datasets.maps.examples import Examples
from ..metrics.intervals import Measurement, negated
from ..metrics.map_sets import Judged
from .look import COLOURS, GREY, HALF, INK, SMALL, TALL, WIDE, add_legend, in_percent
from .maps import EVIDENCE_IS, INTERVALS, Parts, scores_table
from .numbers import ABSENT, format_estimate, format_lead, format_p, format_value
from .parts import Exhibit, Panel, Table
from .verdicts import format_share, label

SIZES = {"under 10%": 0.1, "10 to 25%": 0.25, "25 to 50%": 0.5, "over 50%": 1.1}
POINTING, RETRIEVING = 8, 0.5  # heads that are listed; the share of hits of one that retrieves
LEADING = 10  # heads whose effects are listed
MOST_GROUPS = 1000  # rows of a table, which is ImageNet's classes
LABEL_ROOM = np.array([0.12, 0.07])  # of a head's name, as shares of the axes
_POINTING = ("mass", "mass_chance", "hit", "effect_exact")
EFFECT_IS = (
    "An effect is the share of the answer's margin that is lost, in %, when the values that the "
    "head reads from the evidence are replaced by their mean. A head with a negative effect argues "
    "against the answer."
)
_FORBIDDEN = "The evidence is everything outside the regions that were marked as forbidden."
_VIEWS = {
    "whole": "In the whole view, the model sees each picture as it usually would.",
    "corner": "In the corner view, the model sees one corner of each picture, which moves the "
    "evidence off centre.",
    "mosaic": "In the mosaic view, each picture is one tile among three of other classes, and that "
    "tile is the evidence.",
}


def subject(summary: Mapping[str, Any]) -> str:
    accuracy = "" if summary["accuracy"] is None else f" Accuracy is {summary['accuracy']:.1%}."
    if accuracy and "f1" in summary:
        accuracy = " Exact match is {accuracy:.1%}, and F1 is {f1:.1%}.".format(**summary)
    if summary["top_accuracy"] is not None:
        accuracy = (
            f" It prefers the right answer to the wrong one in {summary['accuracy']:.1%}, and its "
            f"top token is right in {summary['top_accuracy']:.1%}."
        )
    if sizes := summary.get("objects"):
        found, missed = (sum(x[key] for x in sizes.values()) for key in ("found", "missed"))
        accuracy = f" It finds {found:,} of {found + missed:,} objects, and misses {missed:,}."
    view = f", in the {summary['view']} view" if summary["view"] else ""
    data = f"{summary['n']:,} examples of {summary['data']}{view}"
    return f"This audit is of {summary['model']}, on {data}.{accuracy}"


def setting(summary: Mapping[str, Any]) -> str:
    """Say what counts as evidence, and what the view does."""
    evidence = _FORBIDDEN if summary["options"].get("forbid") else EVIDENCE_IS
    view = _VIEWS.get(summary["view"], "")
    return view if summary["view"] == "mosaic" else f"{evidence} {view}".strip()


def build_parts(examples: Examples, judged: Judged) -> Parts:
    summary, scores, heads = judged.summary, judged.scores.dropna(subset="mass"), judged.heads
    findings: list[Exhibit | Panel] = [*task_findings(summary)]
    of_heads: list[Exhibit | Panel] = [pointing_heads(heads)] if len(heads) else []
    measures: list[Exhibit | Panel] = [methods_side_by_side(summary)]
    if len(heads) and heads["effect_exact"].notna().any():
        of_heads = [_mass_against_effect(heads), *of_heads, leading_heads(heads)]
    if "objects" in summary:
        sizes = scores["size"].astype(pd.CategoricalDtype([*summary["objects"]]))
        measures.append(_mass_by("the object's size", "size", scores, sizes, summary))
    elif examples.picture:
        sizes = pd.cut(scores["mass_chance"].round(4), [-1, *SIZES.values()], labels=[*SIZES])
        measures.append(_mass_by("the object's share of the view", "size", scores, sizes, summary))
    if "depth" in scores:
        findings.append(_by_depth_and_length(scores, summary))
        of_heads += [_retrieving_heads(heads)] if len(heads) else []
        for column, what in (("length", "the prompt's tokens"), ("depth", "the fact's place")):
            measures.append(_mass_by(what, column, scores, scores[column], summary))
    for column, title in (("label", "label"), ("explained", "the model's top class")):
        if column in scores and (column == "label" or summary["classifies"]):
            measures.append(_mass_by(title, "class", scores, scores[column], summary))
            break
    if "curves" in summary:
        note = (
            f"The area under each curve, in %, with {INTERVALS}. A map that finds what the answer "
            "needs has a low deletion and a high insertion."
        )
        table = scores_table(summary, {x: x for x in ("deletion", "insertion")})
        measures.append(Exhibit(title="Deletion and insertion", note=note, table=table))
        measures.append(_curves(summary["curves"]))
    view = summary["view"]
    return Parts(
        title=f"{summary['model']} on {summary['data']}" + (f", {view} view" if view else ""),
        subject=subject(summary),
        setting=setting(summary),
        names={f"{view} view": _VIEWS[view]} if view else {},
        findings=findings,
        heads=of_heads,
        measures=measures,
    )


def task_findings(summary: Mapping[str, Any]) -> list[Exhibit]:
    """Give the tables that only a detector or a speech model has."""
    tables = {"objects": found_and_missed, "timestamps": timestamp_errors}
    return [describe(summary[key]) for key, describe in tables.items() if key in summary]


def methods_side_by_side(summary: Mapping[str, Any]) -> Exhibit:
    """Give each map's scores, and its paired difference from the first map's."""
    first, *others = maps = summary["maps"]
    differences = {(x["less"], x["metric"]): x for x in summary["differences"] if x["map"] == first}
    titles = {"mass": "mass", "average_precision": "AP", "removal": "removal"}
    titles = {k: x for k, x in titles.items() if any(k in own for own in maps.values())}

    def cells(name: str, metric: str) -> list[str]:
        own = maps[name].get(metric, {"mean": None, "high": None})
        score = format_share(own) if metric == "removal" else format_estimate(metric, own)
        if not (found := differences.get((name, metric))):
            return [score, *[ABSENT] * 2 * bool(others)]
        return [score, format_lead(negated(found)), format_p(found["p"])]

    header = []
    for title in titles.values():
        header += [title, f"{title} minus {first}", f"p for {title}"] if others else [title]
    rows = [
        [label(k, x), *(y for metric in titles for y in cells(k, metric))] for k, x in maps.items()
    ]
    note = (
        f"In %, with {INTERVALS}. Removal is the share of the answer's margin that is lost without "
        "the map's top fifth. A difference is on the examples that both maps have, and its p has "
        "Holm's correction for all pairs of maps. "
    ) + " ".join(f"{name}: {x['method']}" for name, x in maps.items() if x["method"])
    return Exhibit(title="Methods side by side", note=note, table=Table(["map", *header], rows))


def found_and_missed(sizes: Mapping[str, Mapping[str, int]]) -> Exhibit:
    note = (
        "An object is found if the query that is matched to it has its class on top, and a box "
        "with an IoU of at least 0.5. Only found objects are audited. As in COCO, a box is small "
        "under 32×32 pixels, and large from 96×96."
    )
    rows = [[name, f"{x['found']:,}", f"{x['missed']:,}"] for name, x in sizes.items()]
    return Exhibit(
        title="Found and missed", note=note, table=Table(["size", "found", "missed"], rows)
    )


def timestamp_errors(timestamps: Mapping[str, Any]) -> Exhibit:
    def in_milliseconds(error: Mapping[str, float | None]) -> str:
        mean, low, high = (ABSENT if x is None else f"{1000 * x:.0f}" for x in error.values())
        return f"{mean} [{low}, {high}]".replace("-", "−")

    titles = {"ours": "ours", "own": "the model's own", "difference": "ours less the model's own"}
    lists = {"ours": timestamps["alignment_heads"], "own": timestamps["own_heads"]}
    rows = [
        [
            titles[key],
            ", ".join(f"{x}.{y}" for x, y in lists.get(key, ())) or ABSENT,
            in_milliseconds(error),
        ]
        for key, error in timestamps["errors"].items()
    ]
    note = (
        "transformers gives one time between each word and the next. The error is its mean "
        f"distance from the true pause there, on {timestamps['recordings']} recordings that chose "
        f"no head. With {INTERVALS}. "
        "alignment_heads.json lists our heads, for the model's generation_config."
    )
    if "own" not in timestamps["errors"]:
        note += " The model lists no heads of its own, or lists some that it does not have."
    table = Table(["alignment heads", "layer.head", "error in ms"], rows)
    return Exhibit(title="Word timestamps", note=note, table=table)


def largest_effects(heads: pd.DataFrame) -> pd.DataFrame:
    return heads.loc[heads["effect_exact"].dropna().abs().nlargest(LEADING).index]


def format_effect(head: Mapping[Any, Any]) -> str:
    ends = {x: None if np.isnan(y := head[f"effect_{x}"]) else y for x in ("low", "high")}
    return format_share({"mean": head["effect_exact"], **ends})


def leading_heads(heads: pd.DataFrame) -> Exhibit:
    edited = f"{heads['effect_exact'].count()} of {len(heads)} heads were edited"
    note = f"{EFFECT_IS} {edited}. With {INTERVALS}."
    leading = largest_effects(heads).sort_values("effect_exact", ascending=False)
    table = _heads_table(leading, ("mass", "mass_chance", "effect_exact"))
    return Exhibit(title="Heads with the largest effects", note=note, table=table)


def pointing_heads(heads: pd.DataFrame) -> Exhibit:
    table = _heads_table(heads.nlargest(POINTING, "choosing_mass"), _POINTING)
    note = "They are chosen on half of the examples. The scores, in %, are of the other half."
    note += " An effect is given only where it was measured exactly."
    return Exhibit(title="Heads with most mass", note=note, table=table)


def _retrieving_heads(heads: pd.DataFrame) -> Exhibit:
    found = heads.loc[heads["hit"] >= RETRIEVING].sort_values("hit", ascending=False)
    note = (
        f"{len(found)} of {len(heads)} heads have their largest weight on the fact in at least "
        f"{RETRIEVING:.0%} of the held-out prompts. In %."
    )
    table = _heads_table(found, _POINTING)
    return Exhibit(title="Heads that retrieve", note=note, table=table, folded=len(found) > 24)


def _heads_table(heads: pd.DataFrame, columns: Sequence[str]) -> Table:
    def cell(name: str, head: Mapping[Any, Any]) -> str:
        is_effect = name == "effect_exact" and not np.isnan(head[name])
        return format_effect(head) if is_effect else format_value(name, head[name])

    rows = [
        [f"layer {x['layer']}, head {x['head']}", *(cell(name, x) for name in columns)]
        for x in heads.to_dict("records")
    ]
    titles = {"mass_chance": "chance", "effect_exact": "effect"}
    return Table(["head", *(titles.get(x, x) for x in columns)], rows)


def _by_depth_and_length(scores: pd.DataFrame, summary: Mapping[str, Any]) -> Panel:
    """`best-head` has only half of the examples, so it may lack a cell."""
    grids = {
        f"mass of {name}": (own, "mass")
        for name, own in scores.groupby("map", sort=False)
        if "layer" in summary["maps"][name]
    }
    if "right" in scores and scores["right"].notna().any():
        grids["accuracy"] = scores.drop_duplicates("id"), "right"
    grids = grids or {f"mass of {scores['map'].iloc[0]}": (scores.drop_duplicates("id"), "mass")}
    depths, lengths = (sorted({*scores[x]}) for x in ("depth", "length"))
    figure = Figure((WIDE, 2.0))
    [cells] = figure.subplots(1, len(grids), sharey=True, squeeze=False)
    for axes, (title, (own, column)) in zip(cells, grids.items(), strict=True):
        means = own.pivot_table(column, "depth", "length").reindex(index=depths, columns=lengths)
        axes.imshow(means.to_numpy(), cmap="cividis", vmin=0, vmax=1, aspect="auto")
        for (row, place), mean in np.ndenumerate(means.to_numpy()):
            ink = "white" if mean < 0.5 else INK
            axes.text(
                place,
                row,
                ABSENT if np.isnan(mean) else f"{mean:.0%}",
                color=ink,
                ha="center",
                va="center",
            )
        axes.set(title=title, xlabel="tokens")
        axes.set_xticks(range(len(lengths)), [f"{x:,}" for x in lengths])
    cells[0].set_yticks(range(len(depths)), depths)
    cells[0].set_ylabel("the fact's depth")
    caption = "A cell has few examples. The tables by length and by depth give intervals."
    return Panel(title="By depth and length", caption=caption, figure=figure, layout="wide")


def _mass_by(
    what: str, title: str, scores: pd.DataFrame, groups: pd.Series, summary: Mapping[str, Any]
) -> Exhibit:
    rows, accuracy = [], ["accuracy"] * (summary["accuracy"] is not None)
    sizes = groups.value_counts().sort_index()
    listed = groups.isin(sizes.nlargest(MOST_GROUPS).index)
    for group, own in scores.loc[listed].assign(seed=0).groupby(groups, observed=True):
        each, masses = own.drop_duplicates("id"), []
        for name in summary["maps"]:
            part = own.loc[own["map"] == name]
            estimate = Measurement.of(part, "mass").estimate()
            masses.append(format_estimate("mass", estimate) if len(part) else ABSENT)
        chance = format_value("mass", each["mass_chance"].mean())
        right = [Measurement.of(each, "right").estimate() for _ in accuracy]
        rows.append(
            [
                str(group),
                str(len(each)),
                *(format_estimate("accuracy", x) for x in right),
                chance,
                *masses,
            ]
        )
    maps = (label(name, entry) for name, entry in summary["maps"].items())
    header = [title, "examples", *accuracy, "chance", *maps]
    note = f"By {what}. In %, with {INTERVALS}."
    if len(sizes) > MOST_GROUPS:
        note += (
            f" These are the {MOST_GROUPS:,} commonest of {len(sizes):,}; scores.parquet has all."
        )
    table = Table(header, rows)
    return Exhibit(title=f"Mass by {title}", note=note, table=table, folded=len(rows) > 12)


def _mass_against_effect(heads: pd.DataFrame) -> Panel:
    figure = Figure((HALF, TALL))
    axes, edited = figure.subplots(), heads.dropna(subset="effect_exact")
    axes.vlines(edited["mass"], edited["effect_low"], edited["effect_high"], GREY, linewidth=0.6)
    colours = {
        "c": edited["layer"],
        "cmap": "cividis",
        "vmin": 0,
        "vmax": heads["layer"].max() or 1,
    }
    dots = axes.scatter(edited["mass"], edited["effect_exact"], s=12, zorder=3, **colours)
    axes.update_datalim([(0, 0)])
    spans, named = axes.dataLim.size, []
    for x in edited.loc[edited["effect_exact"].abs().nlargest(5).index].to_dict("records"):
        spot = np.array([x["mass"], x["effect_exact"]])
        if any((abs(spot - other) < LABEL_ROOM * spans).all() for other in named):
            continue
        named.append(spot)
        place = {"xytext": (4, 3), "textcoords": "offset points", "size": SMALL, "color": INK}
        axes.annotate(f"{x['layer']}.{x['head']}", tuple(spot), **place)
    axes.axhline(0, color=GREY, linewidth=0.8)
    axes.axvline(heads["mass_chance"].mean(), color=GREY, linewidth=0.8, linestyle=":")
    axes.set(xlabel="mass", ylabel="effect on the margin")
    in_percent(axes, "xy")
    figure.colorbar(dots, label="layer").ax.locator_params(axis="y", integer=True)
    caption = (
        "A dot for each head that was edited, with its 95% interval. Right of the dotted line it "
        "beats chance, and above zero what it reads from the evidence helps the answer."
    )
    return Panel(title="Mass against effect", caption=caption, figure=figure)


def _curves(curves: Mapping[str, Mapping[str, list[float]]]) -> Panel:
    figure = Figure((WIDE, 2.0))
    titles = {"deletion": "top segments taken out", "insertion": "top segments put back"}
    for axes, (kind, title) in zip(figure.subplots(1, 2), titles.items(), strict=True):
        for colour, (name, own) in zip(COLOURS, curves.items(), strict=False):
            axes.plot(np.linspace(0, 1, len(own[kind])), own[kind], color=colour, label=name)
        axes.set(title=kind, xlabel=title, ylabel="the answer's probability")
        in_percent(axes, "xy")
    add_legend(figure)
    caption = "Means over the sample. A cell that is out has the mean colour of what is left."
    return Panel(title="Curves", caption=caption, figure=figure, layout="wide")
