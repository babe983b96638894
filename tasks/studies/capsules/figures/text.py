"""What a reader must know about a capsules experiment to read its tables."""

from typing import Any

from ....report.parts import Published
from ....score.results import Results


def describe(results: Results) -> list[str]:
    about = results.about
    info, data, examples = about["info"], about["data"], about["examples"]
    clutter = (
        f"Each lies at a random place among {data['fragments']} fragments of training images, and "
        "a place is evidence if the centre of its receptive field is in the box around the image. "
    )
    return [
        f"There are {examples['train']:,} training and {examples['test']:,} test images of "
        f"{info['name']}, seen as {info['grid'][0]}×{info['grid'][1]} places. "
        f"{clutter if data['canvas'] else ''}{' '.join(info['notes'])}",
        " ".join(f"{name} is {x['about']}." for name, x in about["variants"].items())
        + " CapsNet's attention is its last couplings to the predicted class, and that of AA-Caps "
        "is what each place receives. Replacing either is a large change, so read oracle and "
        "masked against uniform, and not against the model as it is.",
    ]


def drawing_key(info: dict[str, Any]) -> str:
    return "A place is drawn at the centre of the 17×17 pixels that it sees."


def published(results: Results) -> Published | None:
    """AA-Caps is our reconstruction, so the source's table stands apart from ours."""
    return None
