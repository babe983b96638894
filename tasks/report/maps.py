"""The report on a set of maps, from the same parts as a study's."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from contourpy import contour_generator
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ..datasets.maps.examples import Examples
from ..metrics.map_sets import Judged
from . import verdicts
from .export import Folder, place_panel, place_table
from .look import ATTENTION, EVIDENCE, HALF, INK, SMALL, TALL, WIDE, in_percent, shorten
from .numbers import (
    ABSENT,
    OTHER_MEASURES,
    format_estimate,
    format_value,
    title_of,
)
from .parts import Exhibit, Panel, Table
from .passages import shade
from .standings import build_standings
from .suspects import describe_groups, wrong_reasons
from .verdicts import label

SHOWN, SIDE = 8, 112  # examples at each end, and the cells in which the evidence is outlined
PASSAGES = 3  # likewise, of texts
GREYS = colormaps["gray"].resampled(24)  # enough under a map, and they keep the page light
INTERVALS = "95% intervals over examples alone"
CUES_OF_WORDS = "a word's length, rarity, capital, being punctuation and nearness to an end"
CUES_OF_WORDS += ", or to the mask or the tagged word"
CUES_OF_PICTURES = "a cell's brightness, contrast and distance from the mean colour"
CUES_OF_SOUND = "a moment's loudness, and its nearness to where an even pace would put the word"
MAIN = ("ft", "mass", "mass_chance", "cosine", "cosine_chance")
BY_HEAD = ("mass", "mass_chance", "ft", "hit", "average_precision", "auroc")


class Parts(NamedTuple):
    """What else the maps' source has to show."""

    subject: str = ""
    exhibits: Sequence[Exhibit] = ()
    panels: Sequence[Panel] = ()


def scores_table(summary: Mapping[str, Any], titles: Mapping[str, str]) -> Table:
    rows = [
        [
            label(name, entry),
            str(entry["n"] - entry["excluded"]),
            *(format_estimate(x, entry[x]) if x in entry else ABSENT for x in titles),
        ]
        for name, entry in summary["maps"].items()
    ]
    return Table(["map", "examples", *titles.values()], rows)


def titles_of(metrics: Sequence[str]) -> dict[str, str]:
    return {x: "chance" if x == "mass_chance" else title_of(x) for x in metrics}


def build_section(
    examples: Examples, judged: Judged, parts: Parts, folder: Folder
) -> dict[str, Any]:
    """The values for maps.html."""
    summary = judged.summary
    panels = [*(_heads_figure(k, x) for k, x in _by_set(judged.heads)), *parts.panels]
    cues = CUES_OF_WORDS if examples.words else CUES_OF_PICTURES if examples.picture else None
    cues = CUES_OF_SOUND if examples.is_sound else cues
    standings = build_standings(
        "map", verdicts.of_maps(summary), summary["differences"], cues, folder
    )
    overlays = filter(
        None,
        (
            _overlays(examples, judged, x)
            for x in judged.maps
            if examples.may_be_shown and not examples.words
        ),
    )
    wrong = wrong_reasons(summary, judged.scores) if examples.may_be_shown else None
    exhibits = [*_exhibits(judged), *parts.exhibits]
    return {
        "subject": parts.subject,
        "notices": summary.get("notices", []),
        "shortcut": verdicts.shortcut(summary),
        "suspects": describe_groups(summary, judged.suspects),
        "wrong_reasons": wrong and vars(wrong) | place_table(wrong.title, wrong.table, folder),
        "best": verdicts.best_of(summary),
        "standings": standings,
        "notes": summary["notes"],
        "exhibits": [vars(x) | place_table(x.title, x.table, folder) for x in exhibits],
        "panels": [place_panel(x, folder) for x in panels],
        "passages": {
            label(name, summary["maps"][name]): [
                shade(examples, own.read(x["id"]), x, end)
                for end, rows in _extremes(examples, judged, name, PASSAGES).items()
                for x in rows
            ]
            for name, own in judged.maps.items()
            if examples.words and examples.may_be_shown
        },
        "overlays": [place_panel(x, folder) for x in overlays],
    }


def _exhibits(judged: Judged) -> list[Exhibit]:
    summary, units = judged.summary, f"In %, with {INTERVALS}."
    others = scores_table(summary, titles_of(OTHER_MEASURES))
    found = [
        Exhibit(title="Scores", note=units, table=scores_table(summary, titles_of(MAIN))),
        Exhibit(title="Other measures", note=f"{units} The chance of AUROC is 50.", table=others),
    ]
    for whose, heads in _by_set(judged.heads):
        columns = ["choosing_mass", *BY_HEAD]
        rows = [
            [f"layer {x['layer']}, head {x['head']}", *(format_value(k, x[k]) for k in columns)]
            for x in heads.sort_values("choosing_mass", ascending=False).to_dict("records")
        ]
        table = Table(["head", "mass when choosing", *titles_of(BY_HEAD).values()], rows)
        note = (
            "In %, counting from 0. The best head is chosen by the evidence, on a random half of "
            "the examples. Every other column is of the other half."
        )
        found.append(Exhibit(title=f"Every head{whose}", note=note, table=table, folded=True))
    return found


def _by_set(heads: pd.DataFrame) -> list[tuple[str, pd.DataFrame]]:
    """Each with the end of its titles."""
    sets = [*heads.groupby("map", sort=False)] if len(heads) else []
    return [(f", of {name}" * (len(sets) > 1), own) for name, own in sets]


def _heads_figure(whose: str, heads: pd.DataFrame) -> Panel:
    figure = Figure((HALF, TALL))
    axes, masses = figure.subplots(), heads.pivot(index="layer", columns="head", values="mass")
    cells = axes.imshow(masses.to_numpy(), "cividis", vmin=0, aspect="auto", origin="lower")
    axes.set(xlabel="head", ylabel="layer")
    axes.locator_params(integer=True, min_n_ticks=1)
    in_percent(figure.colorbar(cells, label="mass").ax, "y")
    chance = format_value("mass", heads["mass_chance"].mean())
    caption = f"On the half of the examples that did not choose the best. Chance is {chance}%."
    return Panel(title=f"Mass by head{whose}", caption=caption, figure=figure)


def draw_overlay(axes: Axes, examples: Examples, example: int, weights: np.ndarray) -> None:
    marked = examples.evidence(example)
    whole: dict[str, Any] = {"extent": (0, 1, 1, 0), "interpolation_stage": "data"}
    if examples.picture:
        axes.imshow(examples.picture(example, marked).mean(-1), GREYS, **whole)
    # With "none", the file holds the map's own cells, which are fewer than the figure's pixels.
    whole["interpolation"] = "none" if max(weights.shape) <= SIDE // 2 else "nearest"
    axes.imshow(weights, "inferno", vmin=0, alpha=0.65 if examples.picture else 1, **whole)
    inside = np.pad(marked.on((SIDE, SIDE)).reshape(SIDE, SIDE), 1)
    centres = (np.arange(SIDE + 2) - 0.5) / SIDE
    if inside.any():
        # A plotted line is saved without its needless points, and a contour with them all.
        outlines: Any = contour_generator(centres, centres, inside, line_type="ChunkCombinedNan")
        [[points]] = outlines.lines(inside.max() / 2)
        axes.plot(*points.T, color=EVIDENCE)
    axes.set(xlim=(0, 1), ylim=(1, 0))


def draw_under_spectrogram(
    axes: Axes, examples: Examples, scores: Mapping[str, Any], weights: np.ndarray
) -> None:
    """Draw a recording's spectrogram, and below it the weights, with the word's time shaded."""
    assert examples.colours
    seconds, shares = scores["seconds"], examples.evidence(scores["id"]).on((1, weights.size))
    axes.imshow(examples.colours(scores["id"]), extent=(0, seconds, 1.1, 2.4), aspect="auto")
    edges, marked = np.linspace(0, seconds, weights.size + 1), np.flatnonzero(shares)
    axes.stairs(weights.ravel() / (weights.max() or 1), edges, fill=True, color=ATTENTION)
    step = seconds / weights.size
    start, end = edges[marked[0] + 1] - step * shares[marked[0]], edges[marked[-1]]
    axes.axvspan(start, end + step * shares[marked[-1]], color=EVIDENCE, alpha=0.2, linewidth=0)
    axes.set(xlim=(0, seconds), ylim=(0, 2.4), yticks=[])
    axes.xaxis.set_major_formatter("{x:g} s")


def drawable(examples: Examples, scores: pd.DataFrame) -> pd.DataFrame:
    """Keep the rows that have a mass, and whose example is at hand."""
    scores = scores.dropna(subset="mass")
    return (
        scores if examples.at_hand is None else scores.loc[scores["id"].isin([*examples.at_hand])]
    )


def _extremes(examples: Examples, judged: Judged, name: str, count: int) -> dict[str, list[Any]]:
    """The scores of the examples whose mass most exceeds chance, and least."""
    scores = drawable(examples, judged.scores.loc[judged.scores["map"] == name])
    order = (scores["mass_chance"] - scores["mass"]).argsort(kind="stable").to_numpy()
    half = min(count, (len(order) + 1) // 2)
    ends = {"best": order[:half], "worst": order[half:][::-1][:count]}
    return {end: scores.iloc[picks].to_dict("records") for end, picks in ends.items()}


def _spectrograms(examples: Examples, judged: Judged, name: str) -> Panel:
    figure = Figure((WIDE, 3.0))
    ends = _extremes(examples, judged, name, PASSAGES).items()
    for row, (end, picks) in zip(figure.subplots(2, PASSAGES), ends, strict=True):
        row[0].set_ylabel(end)
        for axes, x in zip(row, picks, strict=False):
            draw_under_spectrogram(axes, examples, x, judged.maps[name].read(x["id"]))
            figures = f"mass {x['mass']:.0%}, chance {x['mass_chance']:.0%}"
            title = f"“{shorten(x['explained'], 14)}”: {figures}"
            axes.set_title(f"{x['name'][-32:]}\n{title}", size=SMALL, color=INK, parse_math=False)
    caption = (
        "The words whose mass most exceeds chance, and least. They are the extremes, not a fair "
        "sample. The weights are orange, under the spectrogram, and the word's time is blue."
    )
    return Panel(title=f"Best and worst of {name}", caption=caption, figure=figure, layout="wide")


def _overlays(examples: Examples, judged: Judged, name: str) -> Panel | None:
    if examples.is_sound:
        return _spectrograms(examples, judged, name)
    if not (ends := _extremes(examples, judged, name, SHOWN))["best"]:
        return None
    figure = Figure((WIDE, 2 * (WIDE / SHOWN + 0.38)))
    for row, (end, picks) in zip(figure.subplots(2, SHOWN), ends.items(), strict=True):
        row[0].set_ylabel(end)
        for axes in row:
            axes.set(xticks=[], yticks=[], frame_on=False)
        for axes, example in zip(row, picks, strict=False):
            draw_overlay(axes, examples, example["id"], judged.maps[name].read(example["id"]))
            figures = f"mass {example['mass']:.0%}\nchance {example['mass_chance']:.0%}"
            title = shorten(example["name"].rpartition("/")[2], 14)
            axes.set_xlabel(f"{title}\n{figures}", size=SMALL, color=INK)
    caption = (
        "The examples whose mass most exceeds chance, and least. They are the extremes, not a fair "
        "sample. Brighter is more weight, and blue outlines the evidence."
    )
    return Panel(title=f"Best and worst of {name}", caption=caption, figure=figure, layout="wide")
