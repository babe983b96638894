"""The maps of some inputs, on a page or in a notebook, for a person to judge."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib import colormaps
from PIL import Image, ImageColor

from ..core.version import __version__
from ..datasets.drawing import as_jpeg
from ..datasets.maps.examples import Examples
from .look import ATTENTION
from .pages import render
from .suspects import describe_groups

SHOWN, SIDE = 24, 224  # inputs, and the pixels of a picture's longer side
OPACITY = 0.6  # of a map on its picture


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
            pictures = {name: _above_its_weights(picture, x) for name, x in maps.items()}
        else:
            picture = picture.resize([round(SIDE * x / max(picture.size)) for x in picture.size])
            pictures = {"input": picture} | {name: _overlay(picture, x) for name, x in maps.items()}
        drawn = {name: as_jpeg(x) for name, x in pictures.items()}
        return {"answer": answer, "question": None, "texts": {}, "pictures": drawn}


def _scaled(weights: np.ndarray) -> np.ndarray:
    weights = np.nan_to_num(weights, posinf=0)
    return weights / (weights.max() or 1)


def _above_its_weights(spectrogram: Image.Image, weights: np.ndarray) -> Image.Image:
    bars = weights > np.linspace(1, 0, spectrogram.height // 2)[:, None]
    colours = np.where(bars[..., None], ImageColor.getrgb(ATTENTION), 255).astype(np.uint8)
    below = Image.fromarray(colours).resize(
        (spectrogram.width, len(bars)), Image.Resampling.NEAREST
    )
    return Image.fromarray(np.vstack([np.asarray(spectrogram), np.asarray(below)]))


def _overlay(picture: Image.Image, weights: np.ndarray) -> Image.Image:
    heat = Image.fromarray(colormaps["inferno"](weights, bytes=True)[..., :3])
    return Image.blend(picture, heat.resize(picture.size, Image.Resampling.NEAREST), OPACITY)
