"""Peak memory of sharding a million made-up questions in GQA's layout, no two alike (Linux).

Usage: question_memory.py [PARSER]. Without a spaCy model's name, the tokens form a chain.
"""

import json
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from random import Random
from typing import Any

from common import fresh_processes, memory_mb, preset, publish, run_stage, seconds
from needs import sized

from sdc.tasks.core.workspace import Stage

QUESTIONS = sized({"train": 900_000, "val": 100_000}, tiny={"train": 900, "val": 100})
PER_IMAGE, OBJECTS, RELATIONS = 13, 16, 3  # about GQA's; the last is for each object
WORDS = [f"word{number}" for number in range(3000)]
RANDOM = Random(0)


def graph(image: int) -> dict[str, Any]:
    ids = [str(image * OBJECTS + n) for n in range(OBJECTS)]
    links = [{"name": RANDOM.choice(WORDS[:300]), "object": x} for x in ids[:RELATIONS]]
    objects = {
        x: {"name": RANDOM.choice(WORDS), "attributes": ["red"], "relations": links} for x in ids
    }
    return {"width": 500, "height": 375, "objects": objects}


def question(number: int) -> dict[str, Any]:
    image, text = number // PER_IMAGE, " ".join(RANDOM.choices(WORDS, k=9))
    first, second = image * OBJECTS, image * OBJECTS + 1
    return {
        "imageId": str(image),
        "question": f"{text}?",
        "answer": RANDOM.choice(WORDS[:1800]),
        "fullAnswer": text,
        "semantic": [
            {"operation": "select", "dependencies": [], "argument": f"cup ({first})"},
            {"operation": "relate", "dependencies": [0], "argument": f"_,on,o ({second})"},
        ],
        "annotations": {"question": {"3": str(first)}, "answer": {"0": str(second)}},
        "types": {"structural": "query"},
    }


def write(file: Path, keys: range, record: Callable[[int], dict[str, Any]]) -> None:
    with file.open("w") as stream:
        for key in keys:
            stream.write(f'{"," if key > keys.start else "{"}"{key}": {json.dumps(record(key))}')
        stream.write("}")


def measure(root: Path, parser: str | None) -> dict[str, Any]:
    experiment = preset("gqa-paper", {"path": "own", "parser": parser})
    cost = seconds(lambda: run_stage(root, experiment, Stage("shard", experiment.name)))
    return {"parser": parser, "seconds": round(cost), "peak_mb": round(memory_mb("VmHWM"))}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, fresh_processes(1) as pool:
        (own := Path(folder, "own")).mkdir()
        first = 0
        for split, count in QUESTIONS.items():
            images = range(first, first + count // PER_IMAGE + 1)
            write(own / f"{split}_sceneGraphs.json", images, graph)
            keys = range(first * PER_IMAGE, first * PER_IMAGE + count)
            write(own / f"{split}_balanced_questions.json", keys, question)
            first = images.stop
        figures = pool.submit(measure, Path(folder), (sys.argv[1:] or [None])[0]).result()
    publish("question_memory", figures)
