"""What a reader must know about a VQA experiment to read its tables."""

from typing import Any

from ....report.parts import Published
from ....score.results import Results

_ORIGINS = {
    "gqa": "The questions and graphs are in GQA's format.",
    "clevr": "We generate the questions, balanced within each template, over CLEVR's scene graphs.",
    "drawn": "We generate the questions, balanced within each template, over drawn scenes.",
}


def describe(results: Results) -> list[str]:
    about = results.about
    info, data, examples = about["info"], about["data"], about["examples"]
    arcs = data["parser"] or ("a chain of tokens" if data["format"] == "gqa" else "the generator")
    curriculum = (
        " The curriculum holds longer questions back at first. They count as a training loss of "
        "zero, which is why that curve starts low."
    )
    meanings = {
        name.rpartition("-")[2] if x["role"] is None else name: x["about"]
        for name, x in about["variants"].items()
        if name.count("-") == 1
    }
    return [
        f"{_ORIGINS[data['format']]} There are {examples['train']:,} to train on, and "
        f"{examples['test']:,} to test, about {info['scenes']['test']:,} unseen scenes. Their arcs "
        f"come from {arcs}.{curriculum if about['train']['curriculum'] else ''} "
        f"{' '.join(info['notes'])}",
        " ".join(f"“{name}” is {text}." for name, text in meanings.items())
        + " The attention scored is the question's last on the objects, and is flat in fusion. "
        "Graph layers move information between objects, so a model may be right while it attends "
        "elsewhere.",
    ]


def drawing_key(info: dict[str, Any]) -> str:
    return "A card is an object. A line is a relation, and is dark between two that are needed."


def published(results: Results) -> Published | None:
    """The source's charts, and so its figures, are lost."""
    return None
