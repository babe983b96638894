"""Scene graphs as small arrays, since GQA's hold millions of relations."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from ....core.errors import InputError
from .records import SceneGraph

MAX_OBJECTS, MAX_WORDS = 500, 64  # of a scene, and of an object


class Scene(NamedTuple):
    ids: list[str]
    words: list[tuple[str, ...]]  # of each object's attributes, then of its name
    boxes_xywh: np.ndarray  # in shares of the picture
    relations: np.ndarray  # [relations, 3]: subject, a place in `Scenes.relations`, and object


class Scenes(dict[str, Scene]):
    def __init__(self, faults: Counter[str]) -> None:
        super().__init__()
        self.faults, self.relations = faults, dict[str, int]()
        self._phrases: dict[tuple[str, ...], tuple[str, ...]] = {}  # so that objects share them

    def add(self, key: str, graph: SceneGraph, place: str) -> None:
        if key in self:
            raise InputError(f"{place}: this image has a scene graph already.")
        places, objects = {name: n for n, name in enumerate(graph.objects)}, graph.objects.values()
        words = [tuple(" ".join([*x.attributes, x.name]).lower().split()) for x in objects]
        if len(words) > MAX_OBJECTS or any(len(own) > MAX_WORDS for own in words):
            raise InputError(
                f"{place}: is over the limit of {MAX_OBJECTS} objects of {MAX_WORDS} words."
            )
        triples = set()
        for subject, item in enumerate(objects):
            for relation in item.relations:
                if relation.object in places:
                    triples.add((subject, self._number(relation.name), places[relation.object]))
                else:
                    self.faults[
                        "relation[s] [leads|lead] to a missing object, and [was|were] dropped"
                    ] += 1
        boxes = np.reshape([(x.x, x.y, x.w, x.h) for x in objects], (-1, 4))
        self[key] = Scene(
            ids=[*places],
            words=[self._phrases.setdefault(own, own) for own in words],
            boxes_xywh=(boxes / ([graph.width, graph.height] * 2)).clip(0, 1).astype(np.float32),
            relations=np.array(sorted(triples), np.int32).reshape(-1, 3),
        )

    def _number(self, relation: str) -> int:
        return self.relations.setdefault(relation.lower().strip(), len(self.relations))
