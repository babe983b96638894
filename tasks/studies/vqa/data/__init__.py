"""Write a row for each question, and the scene graphs that the rows point into.

    tokens, heads        [T]   its words, then PAD; and each one's head, or -1
    label, kind, hops    []
    needed               [K]   the objects that are its evidence, then -1
    steps                [K]   the relations followed to reach each, or -1
    objects, relations   [2]   the first row and the count, in the table of that name

The table `objects` has `words` and `box`, and `relations` has `triple`. Words, relations and
answers that training lacks come last in their lists, and a model knows only those before.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import Any

import numpy as np

from .....models.shared.words import MAX_TOKENS, PAD, RESERVED
from ....core.counts import counted
from ....core.errors import InputError
from ....core.settings import SettingError
from ....datasets.shard_writer import ShardJob, pad
from ....datasets.shards import Columns
from ..settings import OBJECTS, RELATIONS, VECTORS, Data, Info
from .generated import generate
from .gqa import read_gqa
from .language import parse, read_vectors
from .records import Question
from .scenes import Scenes

CHUNK = 4096  # questions, or scenes, at a time
MAX_CHARACTERS = 20 * MAX_TOKENS


class Numbering(dict[Any, int]):
    """Numbers things as they come."""

    def __missing__(self, key: Any) -> int:
        self[key] = len(self)
        return self[key]


def write_shards(settings: Data, job: ShardJob) -> Info:
    settings.check_installed()
    glove = job.workspace.root / settings.vectors if settings.vectors else None
    if glove and not glove.is_file():
        raise SettingError(("vectors",), f"no such file: {settings.vectors}.")
    faults: Counter[str] = Counter()
    scenes = Scenes(faults)
    if settings.format == "gqa":
        splits = read_gqa(job.path, settings, scenes, faults)
    else:
        splits = generate(job.path, settings, scenes)
    tables, known = _Tables(scenes, faults, job), {}
    for split, questions in splits.items():  # training comes first
        tables.add(split, questions, settings.parser)
        known = known or tables.sizes()
        faults[
            f"{split} question[s] [has|have] an answer that training lacks, and "
            "[counts|count] as wrong"
        ] = sum(tables.answers[x.answer] >= known["answers"] for x in questions)
    for split, questions in splits.items():
        job.writer.write_split(split, tables.question_rows(questions))
    job.writer.write_table(OBJECTS, tables.object_rows())
    job.writer.write_table(RELATIONS, tables.relation_rows())
    words, vector_width = [*tables.words], None
    faults["word[s] [is|are] not in training, and [is|are] read as unknown"] = (
        len(words) - known["words"]
    )
    if glove:
        vectors = read_vectors(glove, words[: known["words"]])
        job.writer.write_table(VECTORS, [{"vector": vectors}])
        lacking = np.isnan(vectors[len(RESERVED) :, 0]).sum()
        faults["word[s] [has|have] no vector, and [starts|start] at random"] = int(lacking)
        vector_width = vectors.shape[1]
    relations = [*scenes.relations]
    return Info(
        classes=[*tables.answers],
        words=words,
        relations=[relations[number] for number in tables.relations],
        kinds=[*tables.kinds],
        known=known,
        vector_width=vector_width,
        scenes={split: len({x.image for x in own}) for split, own in splits.items()},
        notes=[f"{counted(count, fault)}." for fault, count in faults.items() if count],
    )


class _Tables:
    def __init__(self, scenes: Scenes, faults: Counter[str], job: ShardJob) -> None:
        self.scenes, self.faults, self.job = scenes, faults, job
        self.words = Numbering({word: place for place, word in enumerate(RESERVED)})
        self.answers, self.kinds, self.relations = Numbering(), Numbering(), Numbering()
        self.parses: dict[str, bytes] = {}  # [2, tokens] in int32; a million arrays would be larger
        self.spans: dict[str, tuple[int, int, int, int]] = {}  # of each image's rows in the tables
        self.objects_before = self.relations_before = 0

    def sizes(self) -> dict[str, int]:
        return {name: len(getattr(self, name)) for name in ("words", "answers", "relations")}

    def add(self, split: str, questions: Sequence[Question], parser: str | None) -> None:
        """Number what they use, and parse each new text once."""
        for question in questions:
            self._check_length(question, len(question.text) > MAX_CHARACTERS)
            if question.image not in self.spans:
                self._add_scene(question.image)
        _number(self.answers, (x.answer for x in questions))
        _number(self.kinds, (x.kind for x in questions))
        new = [*{x.text: x for x in questions if x.text not in self.parses}.values()]
        for count, (question, (tokens, heads)) in enumerate(
            zip(new, parse(new, parser), strict=True), 1
        ):
            self._check_length(question, len(tokens) > MAX_TOKENS)
            arcs = [-1 if head == place else head for place, head in enumerate(heads)]
            numbers = [self.words[token] for token in tokens]
            self.parses[question.text] = np.array([numbers, arcs], np.int32).tobytes()
            if count % 1000 == 0 or count == len(new):
                self.job.display.progress(f"{split} questions", count, len(new))

    def question_rows(self, questions: Sequence[Question]) -> Iterator[Columns]:
        length = max(len(self.parses[x.text]) for x in questions) // 8
        most_needed = max(1, max(len(x.needed) for x in questions))
        longest_id = max(len(x.id.encode()) for x in questions)
        for start in range(0, len(questions), CHUNK):
            chunk = questions[start : start + CHUNK]
            parses = [np.frombuffer(self.parses[x.text], np.int32).reshape(2, -1) for x in chunk]
            spans = np.array([self.spans[x.image] for x in chunk])
            needs = np.stack([pad(self._needed(x), (most_needed, 2), -1, np.int16) for x in chunk])
            yield {
                "id": np.array([x.id.encode() for x in chunk], f"S{max(longest_id, 1)}"),
                "tokens": np.stack([pad(x[0], (length,), PAD, np.int32) for x in parses]),
                "heads": np.stack([pad(x[1], (length,), -1, np.int8) for x in parses]),
                "label": np.array([self.answers[x.answer] for x in chunk]),
                "kind": np.array([self.kinds[x.kind] for x in chunk], np.int32),
                "hops": np.array([x.hops for x in chunk], np.int32),
                "needed": needs[..., 0],
                "steps": needs[..., 1],
                "objects": spans[:, :2],
                "relations": spans[:, 2:],
            }

    def object_rows(self) -> Iterator[Columns]:
        scenes = [self.scenes[image] for image in self.spans]
        most = max(len(words) for scene in scenes for words in scene.words)
        for start in range(0, len(scenes), CHUNK):
            chunk = scenes[start : start + CHUNK]
            phrases = ([self.words[x] for x in words] for scene in chunk for words in scene.words)
            yield {
                "words": np.array([own + [PAD] * (most - len(own)) for own in phrases], np.int32),
                "box": np.concatenate([scene.boxes_xywh for scene in chunk]),
            }

    def relation_rows(self) -> Iterator[Columns]:
        """It ends in a row of -1, for padding."""
        numbers = np.array(
            [self.relations.get(x, -1) for x in range(len(self.scenes.relations))], np.int32
        )
        images = [*self.spans]
        for start in range(0, len(images), CHUNK):
            triples = np.concatenate(
                [self.scenes[x].relations for x in images[start : start + CHUNK]]
            )
            triples[:, 1] = numbers[triples[:, 1]]
            if len(triples):
                yield {"triple": triples}
        yield {"triple": np.full((1, 3), -1, np.int32)}

    def _add_scene(self, image: str) -> None:
        ids, words, _, relations = self.scenes[image]
        self.spans[image] = self.objects_before, len(ids), self.relations_before, len(relations)
        self.objects_before += len(ids)
        self.relations_before += len(relations)
        _number(self.words, chain(*words))
        _number(self.relations, relations[:, 1].tolist())

    def _needed(self, question: Question) -> np.ndarray:
        """A row for each object: its place in the scene, and its steps."""
        ids, asked = (
            self.scenes[question.image].ids,
            zip(question.needed, question.steps, strict=True),
        )
        found = [(ids.index(key), steps) for key, steps in asked if key in ids]
        lacks = len(found) < len(question.needed)
        self.faults["question[s] [needs|need] an object that the scene graph lacks"] += lacks
        return np.reshape(found, (-1, 2))

    def _check_length(self, question: Question, too_long: bool) -> None:
        if too_long:
            cause = f"is over the limit of {MAX_TOKENS} tokens"
            raise InputError(f"{self.job.path}: question {question.id} {cause}.")


def _number(numbering: Numbering, keys: Iterable[Any]) -> None:
    for key in keys:
        numbering.setdefault(key, len(numbering))
