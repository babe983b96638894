"""Balanced questions over CLEVR's scenes or drawn ones. No scene is in two splits."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from random import Random

import numpy as np

from ....core.counts import counted
from ....core.errors import InputError
from ....datasets.split import divide
from ..settings import Data
from .records import Question, condense
from .scenes import Scenes
from .templates import HOPS, KINDS, Asked, Template, Values, ask
from .worlds import ATTRIBUTES, World, drawn_world, read_clevr

QUESTIONS_PER_WORLD = 8
LEAST_DRAWN, TRIES = 100, 5000
SHARES = {"query": 3}  # against 1 for each kind whose answer is yes or no


def generate(path: Path, settings: Data, scenes: Scenes) -> dict[str, list[Question]]:
    splits, random = make_worlds(path, settings), Random(settings.seed)
    values = find_values([world for own in splits.values() for world in own])
    questions = {}
    for split, worlds in splits.items():
        count = getattr(settings, split)
        if split == "train":  # copies, so that a model cannot learn the few real scenes by heart
            copies = zip(range(count // QUESTIONS_PER_WORLD - len(worlds)), itertools.cycle(worlds))
            worlds = [*worlds, *(x.repainted(f"{x.name}-{n}", values, random) for n, x in copies)]
        for world in worlds:
            scenes.add(world.name, world.as_graph(), f"{path}: scene {world.name}")
        asked = enumerate(itertools.islice(balanced(worlds, values, random, path), count))
        questions[split] = [
            condense(f"{split}{n}", x.record)._replace(heads=x.heads) for n, x in asked
        ]
    return questions


def make_worlds(path: Path, settings: Data) -> dict[str, list[World]]:
    if settings.format == "clevr":  # a split's limit counts questions, and not scenes
        return divide(
            read_clevr(path),
            replace(settings, format="gqa", train=None, validation=None, test=None),
        )
    random = np.random.default_rng(settings.seed)
    counts = {
        x: math.ceil(getattr(settings, x) / QUESTIONS_PER_WORLD)
        for x in ("train", "validation", "test")
    }
    return {
        k: [drawn_world(f"{k}{n}", random) for n in range(max(x, LEAST_DRAWN))]
        for k, x in counts.items()
    }


def find_values(worlds: Sequence[World]) -> Values:
    return {key: sorted({x[key] for world in worlds for x in world.things}) for key in ATTRIBUTES}


def balanced(
    worlds: Sequence[World], values: Values, random: Random, place: object
) -> Iterator[Asked]:
    """The templates take turns, as do each one's answers. A scene is then sought to fit."""
    varied = [x for x in ATTRIBUTES if len(values[x]) > 1]
    if not varied:
        raise InputError(f"{place}: all its objects are alike, so there is nothing to ask.")
    answers = {
        x: itertools.cycle(values[x.attribute] if x.kind == "query" else ("yes", "no"))
        for x in itertools.starmap(Template, itertools.product(KINDS, HOPS, varied))
    }
    turns = [x for x in answers for _ in range(SHARES.get(x.kind, 1))]
    while True:
        for template in random.sample(turns, len(turns)):
            answer = next(answers[template])
            tries = (
                ask(template, answer, random.choice(worlds), values, random) for _ in range(TRIES)
            )
            if not (asked := next(filter(None, tries), None)):
                wanted = (
                    f"{template.kind} question of {counted(template.hops, 'hop[s]')} with the "
                    f"answer {answer}"
                )
                raise InputError(
                    f"{place}: a split's {counted(len(worlds), 'scene[s] [allows|allow]')} no "
                    f"{wanted}."
                )
            yield asked
