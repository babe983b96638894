"""What a reader must know about a change experiment to read its tables."""

from typing import Any

from ....report.parts import Published
from ....score.results import Results

_ORIGINS = {
    "drawn": "The pairs are drawn, and each has a small shift of camera and light.",
    "coco": "The pairs are made, not photographed: an object is painted out of one copy of a "
    "photograph, or for no change a patch of background is.",
}


def describe(results: Results) -> list[str]:
    about = results.about
    info, data, examples = about["info"], about["data"], about["examples"]
    source = "convolutions trained with the model"
    if data["backbone"]:
        source = f"a frozen {data['backbone']} (weights: {data['weights']})"
    return [
        "Accuracy is the share of captions that name the right kinds of change, “none” included. "
        "FT, mass and cosine are over the two maps of each pair whose change has a box.",
        f"There are {examples['train']:,} training and {examples['test']:,} test pairs, seen as "
        f"{info['grid'][0]}×{info['grid'][1]} patches through {source}. "
        + " ".join(filter(None, [_ORIGINS.get(data["format"]), *info["notes"]])),
        " ".join(f"{name} is {x['about']}." for name, x in about["variants"].items())
        + " A variant marked supervised was shown the boxes in training.",
    ]


def drawing_key(info: dict[str, Any]) -> str:
    return "The picture before is on the left. Each has a map of its own, which may be empty."


def published(results: Results) -> Published | None:
    """The paper fine-tunes all of CLIP, so none of our results follows its protocol."""
    return None
