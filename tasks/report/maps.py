"""The report on a set of maps, from the same parts as a study's."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import starmap
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from ..core.counts import counted
from ..datasets.maps.examples import Examples
from ..metrics.map_sets import Judged
from . import verdicts
from .cards import build_cards
from .conclusion import conclude, leading_map
from .export import Folder, place_panel, place_table
from .findings import listing
from .look import HALF, TALL, in_percent
from .numbers import ABSENT, OTHER_MEASURES, format_estimate, format_value, title_of
from .parts import Exhibit, Panel, Table
from .standings import build_standings
from .suspects import describe_groups, wrong_reasons
from .verdicts import label

EVIDENCE_IS = "The evidence is the part of each example that the data marks as deciding the answer."
INTERVALS = "95% intervals over examples alone"
CUES_OF_WORDS = "a word's length, rarity, capital, being punctuation and nearness to an end"
CUES_OF_WORDS += ", or to the mask or the tagged word"
CUES_OF_PICTURES = "a cell's brightness, contrast and distance from the mean colour"
CUES_OF_SOUND = "a moment's loudness, and its nearness to where an even pace would put the word"
MAIN = ("ft", "mass", "mass_chance", "cosine", "cosine_chance")
BY_HEAD = ("mass", "mass_chance", "ft", "hit", "average_precision", "auroc")


@dataclass(frozen=True, kw_only=True)
class Parts:
    """What else the maps' source has to show."""

    title: str = ""
    subject: str = ""
    setting: str = EVIDENCE_IS  # what a reader must know of the examples
    names: Mapping[str, str] = field(default_factory=dict)  # for the glossary, with their meanings
    findings: Sequence[Exhibit | Panel] = ()  # these are shown, and the rest are folded away
    heads: Sequence[Exhibit | Panel] = ()
    measures: Sequence[Exhibit | Panel] = ()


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


def build_page(examples: Examples, judged: Judged, parts: Parts, folder: Folder) -> dict[str, Any]:
    """Give the values for maps.html."""
    summary, by_map = judged.summary, verdicts.of_maps(judged.summary)
    cues = CUES_OF_WORDS if examples.words else CUES_OF_PICTURES if examples.picture else None
    cues = CUES_OF_SOUND if examples.is_sound else cues
    sets, may_show = _by_set(judged.heads), examples.may_be_shown
    heads = [*starmap(_heads_figure, sets), *parts.heads, *starmap(_every_head, sets)]
    wrong = wrong_reasons(summary, judged.scores) if may_show else None
    meanings = {name: _meaning(name, x, bool(sets)) for name, x in summary["maps"].items()}
    return {
        "title": parts.title or f"Scores of {listing([*summary['maps']][:3])}",
        "subject": parts.subject or f"Maps of {counted(summary['n'], 'example[s]')}.",
        "setting": parts.setting,
        "conclusion": conclude(summary, judged.scores),
        "notices": summary.get("notices", []),
        "suspects": describe_groups(summary, judged.suspects),
        "cards": build_cards(examples, judged, leading_map(summary)) if may_show else None,
        "names": {**meanings, **parts.names},
        "meanings": {label(name, x): meanings[name] for name, x in summary["maps"].items()},
        "shortcut": verdicts.shortcut(summary),
        "best": verdicts.best_of(summary),
        "questions": verdicts.TITLES.values(),
        "standings": build_standings("map", by_map, summary["differences"], cues, folder),
        "findings": _place(filter(None, [wrong, *parts.findings]), folder),
        "heads": _place(heads, folder),
        "measures": _place([*_scores(summary), *parts.measures], folder),
        "notes": summary["notes"],
    }


def _meaning(name: str, entry: Mapping[str, Any], has_heads: bool) -> str:
    """An audit stores what each map is. Of a user's maps, we know only those that we made."""
    if "method" in entry:
        return entry["method"]
    if "head" in entry:
        return "The head with most mass on a random half of the examples, scored on the other half."
    is_last = has_heads and name.rpartition(": ")[2] == "last"
    return "The last layer's attention, averaged over its heads." * is_last


def _place(items: Iterable[Exhibit | Panel], folder: Folder) -> list[dict[str, Any]]:
    return [
        place_panel(x, folder)
        if isinstance(x, Panel)
        else vars(x) | place_table(x.title, x.table, folder)
        for x in items
    ]


def _scores(summary: Mapping[str, Any]) -> list[Exhibit]:
    units, others = f"In %, with {INTERVALS}.", scores_table(summary, titles_of(OTHER_MEASURES))
    return [
        Exhibit(title="Scores", note=units, table=scores_table(summary, titles_of(MAIN))),
        Exhibit(title="Other measures", note=f"{units} The chance of AUROC is 50.", table=others),
    ]


def _every_head(whose: str, heads: pd.DataFrame) -> Exhibit:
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
    return Exhibit(title=f"Every head{whose}", note=note, table=table, folded=True)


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
