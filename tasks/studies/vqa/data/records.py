"""GQA's records, and the little that we keep of a question."""

import re
import sys
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Annotated, NamedTuple

from pydantic import Field

from ....datasets.documents import Id

Pixels = Annotated[float, Field(allow_inf_nan=False)]
Side = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Words = Annotated[str, Field(pattern=r"\S")]


@dataclass(slots=True)
class Relation:
    name: Words
    object: Id


@dataclass(slots=True)
class SceneObject:
    name: Words
    attributes: list[str] = field(default_factory=list)
    relations: list[Relation] = field(default_factory=list)  # of which it is the subject
    x: Pixels = 0
    y: Pixels = 0
    w: Pixels = 0
    h: Pixels = 0


@dataclass(slots=True)
class SceneGraph:
    objects: dict[str, SceneObject]
    width: Side = 1
    height: Side = 1


@dataclass(slots=True)
class Step:
    operation: str
    argument: str = ""
    dependencies: list[int] = field(default_factory=list)


@dataclass(slots=True)
class Record:
    imageId: Id
    question: Words
    answer: Words
    semantic: list[Step] = field(default_factory=list)
    annotations: dict[str, dict[str, Id]] = field(default_factory=dict)
    types: dict[str, str | None] = field(default_factory=dict)


class Question(NamedTuple):
    id: str
    image: str
    text: str
    answer: str
    kind: str
    hops: int  # 0 without a program
    needed: tuple[str, ...]  # the ids of the objects that are its evidence
    steps: tuple[int, ...] = ()  # of each, the relations followed to reach it, or -1 if unknown
    heads: tuple[int, ...] | None = None  # of each word, where a generator knows them


def condense(key: str, record: Record) -> Question:
    marked = [ids for part in record.annotations.values() for ids in part.values()]
    reached = _reached(record.semantic)
    needed = tuple(sorted({*_ids(marked), *reached}))
    relates = sum(step.operation == "relate" for step in record.semantic)
    return Question(
        id=key,
        image=sys.intern(record.imageId),
        text=record.question.strip(),
        answer=sys.intern(" ".join(record.answer.lower().split())),
        kind=sys.intern(record.types.get("structural") or "other"),
        hops=relates + 1 if record.semantic else 0,
        needed=needed,
        steps=tuple(reached.get(key, -1) for key in needed),
    )


def _reached(program: list[Step]) -> dict[str, int]:
    """Each object that it names, with the relate steps that first lead there."""
    depths, reached = dict[int, int](), dict[str, int]()
    for number, step in enumerate(program):
        before = max((depths.get(x, 0) for x in step.dependencies), default=0)
        depths[number] = before + (step.operation == "relate")
        # Brackets also hold a dash for what is absent, and words, as in "not(brown)".
        for key in filter(re.compile(r"\d").search, _ids(re.findall(r"\((.*?)\)", step.argument))):
            reached.setdefault(key, depths[number])
    return reached


def _ids(lists: Iterable[str]) -> list[str]:
    return [sys.intern(key) for keys in lists for key in keys.replace(",", " ").split()]
