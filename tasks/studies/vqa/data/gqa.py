"""GQA's files, read one record at a time."""

import codecs
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from importlib.resources.abc import Traversable
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import ijson

from ....core.errors import InputError
from ....datasets.documents import check_tree
from ....datasets.entries import UNSPLIT, Files
from ....datasets.split import divide
from ..settings import Data
from .records import Question, Record, SceneGraph, condense
from .scenes import Scenes

OFFICIAL = {
    "train": ("train_sceneGraphs.json", "train_balanced_questions.json"),
    "validation": ("val_sceneGraphs.json", "val_balanced_questions.json"),
}
PLAIN = {UNSPLIT: ("sceneGraphs.json", "questions.json")}
MAX_QUESTIONS = 5_000_000


def read_gqa(
    path: Path, settings: Data, scenes: Scenes, faults: Counter[str]
) -> dict[str, list[Question]]:
    files = Files(path)
    layout = OFFICIAL if any(name in files for name in OFFICIAL["train"]) else PLAIN
    entries = {split: [files.only(x).file for x in names] for split, names in layout.items()}
    given = {}
    for split, (graphs, questions) in entries.items():
        for key, graph in _records(graphs, SceneGraph):
            scenes.add(key, graph, f"{graphs}: {key}")
        given[split] = _by_image(questions, graphs, scenes, faults)
    if layout is OFFICIAL:  # the test graphs are withheld
        held = given["validation"]
        given |= {"validation": held[::2], "test": held[1::2]}
    # A split's limit counts questions, so it applies only once they are out of their images.
    images = divide(given, replace(settings, train=None, validation=None, test=None))
    return {
        split: [question for image in own for question in image][: getattr(settings, split)]
        for split, own in images.items()
    }


def _by_image(
    file: Traversable, graphs: Traversable, scenes: Scenes, faults: Counter[str]
) -> list[list[Question]]:
    by_image, count = defaultdict(list), 0
    for count, (key, record) in enumerate(_records(file, Record), start=1):
        if count > MAX_QUESTIONS:
            raise InputError(f"{file}: is over the limit of {MAX_QUESTIONS:,} questions.")
        if record.imageId not in scenes:
            faults["question[s] [has|have] no scene graph, and [was|were] left out"] += 1
        elif not scenes[record.imageId].ids:
            faults["question[s] [has|have] an empty scene graph, and [was|were] left out"] += 1
        else:
            by_image[record.imageId].append(condense(key, record))
    if not by_image:
        cause = f"none of its {count:,} questions has an imageId with objects in {graphs}"
        raise InputError(f"{file}: {cause}. GQA withholds the graphs of its test sets.")
    return [by_image[image] for image in sorted(by_image)]


def _records(file: Traversable, kind: type) -> Iterator[tuple[str, Any]]:
    seen = set()
    try:
        with file.open("rb") as stream:
            stream.seek(3 * (stream.read(3) == codecs.BOM_UTF8))
            for key, tree in ijson.kvitems(stream, "", use_float=True):
                if key in seen:
                    raise InputError(f"{file}: the id {key} occurs twice.")
                seen.add(key)
                yield key, check_tree(tree, kind, file, key)
    except (ijson.JSONError, ValueError, BadZipFile, zlib.error) as error:
        cause = str(error).partition("\n")[0]
        raise InputError(f"{file}: damaged JSON after {len(seen):,} records ({cause}).") from error
    if not seen:
        raise InputError(f"{file}: should be one JSON object, with a record for each id.")
