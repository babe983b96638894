"""The examples on the page of a set of maps, each as a card."""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from PIL import Image

from ..datasets.drawing import as_jpeg
from ..datasets.maps.examples import Examples
from ..metrics.map_sets import Judged
from ..metrics.shown_examples import at_random, extremes
from . import overlays
from .passages import Stretch, shade
from .verdicts import label

SHOWN = 4  # examples in a row of cards
QUALITY = 75
_KEYS = {
    "picture": "The picture fades where the map has little weight, and an orange line surrounds "
    "the cells that hold half of the weight. The evidence is hatched in blue.",
    "alone": "Deeper orange is more weight, and a dark line surrounds the cells that hold half of "
    "it. The evidence is hatched in blue.",
    "sound": "The weights are orange, under the spectrogram, and the word's time is shaded blue.",
    "text": "Deeper orange is more weight, and the evidence is underlined in blue.",
}


class View(NamedTuple):
    """One map of an example, as a picture or as words."""

    map: str
    mass: float
    jpeg: bytes | None = None
    text: Sequence[Stretch] = ()


class Card(NamedTuple):
    number: int  # as `sdc inspect` takes it
    name: str
    facts: dict[str, str]
    is_wrong: bool
    chance: float
    original: bytes | None
    views: list[View]


def build_cards(examples: Examples, judged: Judged, leading: str) -> dict[str, Any]:
    """Give the values for cards.html. The page opens on the map `leading`."""
    scores = judged.scores.dropna(subset="mass")
    if examples.at_hand is not None:
        scores = scores.loc[scores["id"].isin([*examples.at_hand])]
    dealer = _Dealer(examples, judged)
    # The stored examples are mostly extremes, so the draw is from all.
    at_hand = {*scores["id"]}
    drawn = [x for x in at_random(judged.scores, len(examples.names)) if x in at_hand][:SHOWN]
    ends = {}
    for name, own in scores.groupby("map", sort=False):
        best, worst = extremes(own, SHOWN)
        ends[dealer.label(str(name))] = [
            [dealer.card(x, [str(name)]) for x in ids] for ids in (best, worst)
        ]
    first = [dealer.card(x, [leading]) for x in drawn]
    return {
        "kind": dealer.kind,
        "key": _KEYS[dealer.kind],
        "leading": dealer.label(leading),
        "first": [x for x in first if x.views],
        "side_by_side": [dealer.card(x, [*judged.maps]) for x in drawn if len(judged.maps) > 1],
        "ends": ends,
    }


class _Dealer:
    def __init__(self, examples: Examples, judged: Judged) -> None:
        self._examples, self._judged = examples, judged
        self._scores = judged.scores.dropna(subset="mass")
        self.kind = "picture" if examples.picture else "alone"
        self.kind = "text" if examples.words else "sound" if examples.is_sound else self.kind
        self._picture, self._view = cache(self._read_picture), cache(self._draw_view)

    def label(self, name: str) -> str:
        return label(name, self._judged.summary["maps"][name])

    def card(self, example: int, maps: list[str]) -> Card:
        own = self._scores.loc[self._scores["id"] == example]
        masses, row = dict(zip(own["map"], own["mass"], strict=True)), own.iloc[0].to_dict()
        original = as_jpeg(self._picture(example), QUALITY) if self.kind == "picture" else None
        return Card(
            number=example,
            name=row["name"],
            facts=self._facts(example, row),
            is_wrong=row.get("right") == 0,
            chance=row["mass_chance"],
            original=original,
            views=[self._view(example, x, masses[x]) for x in maps if x in masses],
        )

    def _facts(self, example: int, row: Mapping[Any, Any]) -> dict[str, str]:
        question = self._examples.words(example).question if self._examples.words else None
        said, explained, given = (row.get(x) for x in ("prediction", "explained", "label"))
        title = "Explained" if pd.isna(row.get("right")) else "Right answer"
        facts = {
            "Question": question,
            "Label": given,
            title: None if explained in (said, given) else explained,
            "Model's answer": said,
            "Length": f"{row['seconds']:.1f} s" if "seconds" in row else None,
        }
        if said is None and "score" in row:
            facts["Model's score"] = f"{row['score']:.3f}"
        return {key: x for key, x in facts.items() if x and isinstance(x, str)}

    def _read_picture(self, example: int) -> Image.Image:
        examples, marked = self._examples, self._examples.evidence(example)
        if examples.colours:
            pixels = examples.colours(example)
            height, width = pixels.shape[:2]
        else:  # it was stretched to a square, and its evidence has its real shape
            assert examples.picture
            pixels = examples.picture(example, marked)
            height, width = marked.size_hw or pixels.shape[:2]
        picture = Image.fromarray(pixels).convert("RGB")
        return (
            picture if examples.is_sound else picture.resize(overlays.size_to_draw(height, width))
        )

    def _draw_view(self, example: int, name: str, mass: float) -> View:
        weights, marked = self._judged.maps[name].read(example), self._examples.evidence(example)
        if self._examples.words:
            pieces = [*self._examples.words(example).pieces]
            text = shade(pieces, weights, marked.on((1, len(pieces))))
            return View(self.label(name), mass, text=text)
        if self.kind == "alone":
            size = overlays.size_to_draw(*(marked.size_hw or weights.shape))
            picture = overlays.draw_alone(size, weights)
        else:
            picture = self._picture(example)
        if self.kind == "sound":
            drawn = overlays.draw_under_spectrogram(picture, weights, marked.on((1, picture.width)))
        else:
            grid = picture.height, picture.width
            drawn = overlays.draw_overlay(picture, weights, np.reshape(marked.on(grid), grid))
        return View(self.label(name), mass, as_jpeg(drawn, QUALITY))
