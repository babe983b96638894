"""The maps of some inputs, on a page or in a notebook, for a person to judge."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from PIL import Image

from ..core.version import __version__
from ..datasets.drawing import as_jpeg
from ..datasets.maps.examples import Examples
from .overlays import draw_overlay, draw_under_spectrogram, size_to_draw
from .pages import render
from .suspects import describe_groups

SHOWN = 24  # inputs


class Explanation(dict[str, Any]):
    """This is what `sdc.explain` found."""

    def __init__(self, examples: Examples, found: Mapping[str, Any]) -> None:
        super().__init__(found)
        answers = self["answers"]
        shown = answers.sample(min(SHOWN, len(answers)), random_state=0).sort_index()
        self._cards = [self._card(examples, x, row) for x, row in shown.to_dict("index").items()]

    def page(self) -> str:
        return render("explanation-page.html", version=__version__, **self._values())

    def _repr_html_(self) -> str:
        return render("explanation.html", **self._values())

    def _values(self) -> dict[str, Any]:
        groups = describe_groups(self, self["suspects"], most=12)
        return {
            "found": self,
            "cards": self._cards,
            "groups": groups,
            "count": len(self["answers"]),
        }

    def _card(self, examples: Examples, example: int, answer: Mapping[str, Any]) -> dict[str, Any]:
        own = self["weights"].loc[self["weights"]["id"] == example]
        maps = {x["map"]: _scaled(x["weights"]).reshape(x["grid"]) for x in own.to_dict("records")}
        if examples.words:
            pieces, question = examples.words(example)
            texts = {name: [*zip(pieces, x[0].tolist(), strict=True)] for name, x in maps.items()}
            return {"answer": answer, "question": question, "texts": texts, "pictures": {}}
        assert examples.colours
        picture = Image.fromarray(examples.colours(example))
        if examples.is_sound:
            pictures = {name: draw_under_spectrogram(picture, x) for name, x in maps.items()}
        else:
            picture = picture.resize(size_to_draw(picture.height, picture.width))
            pictures = {"input": picture} | {k: draw_overlay(picture, x) for k, x in maps.items()}
        drawn = {name: as_jpeg(x) for name, x in pictures.items()}
        return {"answer": answer, "question": None, "texts": {}, "pictures": drawn}


def _scaled(weights: np.ndarray) -> np.ndarray:
    weights = np.nan_to_num(weights, posinf=0)
    return weights / (weights.max() or 1)
