"""The scenes that questions are generated about: CLEVR's, or our drawn ones."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from random import Random

import numpy as np

from ....core.errors import InputError
from ....datasets.documents import check_tree, read_tree
from ....datasets.entries import Files
from ....datasets.scenes import RELATIONS, crowded_scene
from .records import Relation, SceneGraph, SceneObject

ATTRIBUTES = ("size", "color", "material", "shape")  # in the order of English, and as GQA spells
CLEVR_FILES = {"train": "CLEVR_train_scenes.json", "validation": "CLEVR_val_scenes.json"}
CLEVR_DIRECTIONS = {"left": "left", "right": "right", "behind": "rear", "front": "front"}
DRAWN_DIRECTIONS = dict(zip(RELATIONS, ("left", "right", "upper", "lower"), strict=True))
CLEVR_PICTURE, CLEVR_SIDES = (480, 320), {"small": 40, "large": 80}  # it has no boxes

Thing = dict[str, str]  # attribute -> value


@dataclass(frozen=True)
class World:
    name: str
    things: list[Thing]
    boxes_xywh: list[Sequence[float]]  # in shares of the picture
    nearest: list[dict[str, int]]  # for each thing: "left" -> the nearest one to its left

    @cached_property
    def descriptions(self) -> list[tuple[int, str]]:
        """Each thing, with each attribute in which it differs from all the others."""
        columns = {key: [thing[key] for thing in self.things] for key in ATTRIBUTES}
        return [
            (n, key) for key, own in columns.items() for n, x in enumerate(own) if own.count(x) == 1
        ]

    def repainted(self, name: str, values: Mapping[str, Sequence[str]], random: Random) -> "World":
        """The same layout, with each attribute's values permuted."""
        swaps = {k: dict(zip(x, random.sample(x, len(x)), strict=True)) for k, x in values.items()}
        things = [{k: swaps[k][x] for k, x in thing.items()} for thing in self.things]
        return replace(self, name=name, things=things)

    def as_graph(self) -> SceneGraph:
        objects = [
            SceneObject(thing["shape"], [thing[x] for x in ATTRIBUTES[:-1]], [], *box)
            for thing, box in zip(self.things, self.boxes_xywh, strict=True)
        ]
        for other, neighbours in enumerate(self.nearest):
            for relation, subject in neighbours.items():
                objects[subject].relations.append(Relation(f"{relation} neighbor of", str(other)))
        return SceneGraph({str(place): item for place, item in enumerate(objects)})


def drawn_world(name: str, random: np.random.Generator) -> World:
    scene = crowded_scene(6, random)
    beyond = {
        direction: [
            [n for n, x in enumerate(scene) if x is not it and x.relation_to(it) == relation]
            for it in scene
        ]
        for relation, direction in DRAWN_DIRECTIONS.items()
    }
    things: list[Thing] = [
        dict(zip(ATTRIBUTES, (x.size, x.colour, x.material, x.shape), strict=True)) for x in scene
    ]
    boxes = [x.box_xywh.tolist() for x in scene]
    return World(name, things, boxes, _nearest(beyond, [x.centre_xy for x in scene]))


@dataclass
class _ClevrObject:
    size: str
    color: str
    material: str
    shape: str
    pixel_coords: tuple[float, float, float]
    place: tuple[float, float, float]


@dataclass
class _ClevrScene:
    objects: list[_ClevrObject]
    relationships: dict[str, list[list[int]]]


@dataclass
class _ClevrFile:
    scenes: list[_ClevrScene]


def read_clevr(path: Path) -> dict[str, list[World]]:
    def rename(tree: dict) -> dict:
        return tree | {"place": tree["3d_coords"]} if "3d_coords" in tree else tree

    files, worlds = Files(path), {}
    for split, name in CLEVR_FILES.items():
        file = files.only(name).file
        scenes = check_tree(read_tree(file, rename), _ClevrFile, file).scenes
        worlds[split] = [
            _from_clevr(f"{split}{n}", x, f"{file}: scenes[{n}]") for n, x in enumerate(scenes)
        ]
    return worlds


def _from_clevr(name: str, scene: _ClevrScene, place: str) -> World:
    beyond, count = {}, len(scene.objects)
    for key, relation in CLEVR_DIRECTIONS.items():
        beyond[relation] = lists = scene.relationships.get(key, [])
        if not 0 < len(lists) == count or any(not 0 <= x < count for own in lists for x in own):
            raise InputError(f"{place}: relationships.{key} must list objects for each object.")
    things = [
        {key: "-".join(getattr(x, key).lower().split()) for key in ATTRIBUTES}
        for x in scene.objects
    ]
    (width, height), boxes = CLEVR_PICTURE, []
    for item in scene.objects:
        side, (x, y, _) = CLEVR_SIDES.get(item.size, 60), item.pixel_coords
        boxes.append([(x - side / 2) / width, (y - side / 2) / height, side / width, side / height])
    return World(name, things, boxes, _nearest(beyond, [x.place for x in scene.objects]))


def _nearest(
    beyond: Mapping[str, list[list[int]]], places: Sequence[Sequence[float]]
) -> list[dict[str, int]]:
    """`beyond["left"][i]` lists all that are left of i: so dense a graph averages to nothing."""
    return [
        {
            relation: min(lists[n], key=lambda other: math.dist(here, places[other]))
            for relation, lists in beyond.items()
            if lists[n]
        }
        for n, here in enumerate(places)
    ]
