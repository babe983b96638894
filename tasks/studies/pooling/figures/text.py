"""What a reader must know about a pooling experiment to read its tables."""

from typing import Any

from ....report.parts import Published
from ....score.results import Results


def describe(results: Results) -> list[str]:
    about = results.about
    info, data, examples = about["info"], about["data"], about["examples"]
    source = "convolutions trained with the model"
    if data["backbone"]:
        state = "fine-tuned" if data["fine_tune"] else "frozen"
        source = f"a {state} {data['backbone']} (weights: {data['weights']})"
    return [
        f"There are {len(info['classes'])} classes, with {examples['train']:,} training and "
        f"{examples['test']:,} test pictures, seen as {info['grid'][0]}×{info['grid'][1]} cells "
        f"through {source}. The evidence is the object's box. Photographers centre their subject, "
        f"so read mass before FT, and both beside the centre prior. {' '.join(info['notes'])}",
        " ".join(f"{name} is {x['about']}." for name, x in about["variants"].items())
        + " A control has flat attention. In Attention, an edit divides each place by its own "
        "weight, which magnifies the faint ones, so its interventions overstate the effect.",
    ]


def drawing_key(info: dict[str, Any]) -> str:
    return "The picture is stretched to a square, as the model sees it."


def published(results: Results) -> Published | None:
    """The source's schedule is unknown, so its tables stand apart from ours."""
    return None
