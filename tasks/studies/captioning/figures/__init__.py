"""The captioning study's part of the report."""

import math
from typing import Any

from ....core.results import Results
from ....core.settings import method_of
from ....report.findings import caption_quality
from ....report.parts import Published
from ....report.pictures import source_of_features
from ....report.study import Figures
from ..settings import CLOSED, Info
from .plots import panels
from .tables import exhibits

COCO_IMAGES = 123_287
PAPER = {"cosine": 0.539}


def headline(results: Results[Info]) -> str:
    sentence = caption_quality(results)
    if math.isnan(results.mean(results.chosen, "mass")):
        return f"{sentence} No word could be scored: none names a category that its picture holds."
    return f"{sentence} Its attention is scored where it names an object."


def describe(results: Results[Info]) -> list[str]:
    return [_measure(results.about), _data(results), _models(results.about)]


def published(results: Results[Info]) -> Published | None:
    data, info = results.about["data"], results.info
    whole = info.source_images > 0.99 * COCO_IMAGES and not (data["train"] or data["test"])
    vgg = "vgg19" in (data["backbone"] or "") and data["weights"] != "random"
    if not (whole and vgg and info.grid == [14, 14] and data["words"] is None):
        return None
    note = (
        "“Paper” is from Pandey, Vashisht and Ramaswamy (2022), with their own training. They also "
        "give cosines of 42.9 for top-20 and 24 for random-20, and a BLEU-4 of 24.2."
    )
    return Published(note=note, split="test", values={"SM": PAPER})


def _measure(about: dict[str, Any]) -> str:
    beam, table = about["score"]["beam"], about["data"]["words"]
    table = table or "the table of Pandey, Vashisht and Ramaswamy (2022)"
    return (
        f"FT, mass and cosine are over the words of generated captions (beam of {beam}) that "
        f"{table} links to a category. A word's evidence is the boxes of those categories. "
        "Accuracy is the share of such words in the reference captions that the model, given the "
        "words before, predicts itself or by another word of the category."
    )


def _data(results: Results[Info]) -> str:
    info, data, examples = results.info, results.about["data"], results.about["examples"]
    source = source_of_features(data)
    text = (
        f"There are {examples['train']:,} training and {examples['test']:,} test images, of the "
        f"{info.source_images:,} that this data has. Each is stretched to {data['image_size']} "
        f"pixels and seen as {info.grid[0]}×{info.grid[1]} cells, through {source}."
    )
    return " ".join([text, *info.notes])


def _models(about: dict[str, Any]) -> str:
    methods = {method_of(name): x["about"] for name, x in about["variants"].items()}
    text = "".join(f"{method} is {meaning}. " for method, meaning in methods.items())
    text += "The model is Show, Attend and Tell. Its first state comes from the mean feature, "
    text += "which is a path around the attention."
    if any(name.endswith(CLOSED) for name in about["variants"]):
        text += f" In a variant marked {CLOSED}, that state is learned instead."
    return text


FIGURES = Figures(
    headline=headline,
    describe=describe,
    published=published,
    exhibits=exhibits,
    panels=panels,
    drawing_key=lambda info: "Each map is for one word, and the evidence is what that word names.",
)
