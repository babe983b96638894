"""Drawn pairs, after CLEVR-Change. Each scene gives a pair with a change and a pair without."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from ....core.errors import InputError
from ....core.files import read_json
from ....datasets.scenes import (
    COLOURS,
    MATERIALS,
    SIZES,
    SceneObject,
    draw_scene,
    random_scene,
)
from ....datasets.settings import RECIPE_FILE
from ....datasets.text import tokenise
from ..settings import Data
from .kinds import KINDS, NONE
from .pair import Pair, Scene, Splits, View, relight

Objects = list[SceneObject]
PLACES_TRIED = 30


@dataclass(frozen=True, kw_only=True)
class Recipe:
    camera_shift: float  # at most, as a share of the picture
    light: float  # likewise, of the brightness
    two_changes: float  # the share of the change pairs that have two
    tiny_objects: float


class Change(NamedTuple):
    kind: str
    before: SceneObject  # for an object that is added or dropped, both are that object
    after: SceneObject

    @property
    def clause(self) -> str:
        verb = {
            "colour": f"turned {self.after.colour}",
            "material": f"became {self.after.material}",
            "add": "appeared",
            "drop": "disappeared",
            "move": "moved",
        }[self.kind]
        return f"the {self.before.colour} {self.before.shape} {verb}"


class Story(NamedTuple):
    changes: list[Change]
    kept: Objects

    @property
    def before(self) -> Objects:
        return [*self.kept, *(x.before for x in self.changes if x.kind != "add")]

    @property
    def after(self) -> Objects:
        return [*self.kept, *(x.after for x in self.changes if x.kind != "drop")]

    @property
    def caption(self) -> str:
        return " and ".join(change.clause for change in self.changes) or "there is no change"


def read_drawn(path: Path, settings: Data) -> Splits:
    document = read_json(path / RECIPE_FILE)
    shares: dict[str, Any] = {name: document.get(name) for name in Recipe.__annotations__}
    for name, share in shares.items():
        if type(share) not in (int, float) or not 0 <= share <= 1:
            raise InputError(f"{path / RECIPE_FILE}: {name} must be a number from 0 to 1.")
    recipe = Recipe(**shares)
    return {
        split: [
            _scene(f"{split}{n}", recipe, np.random.default_rng([settings.seed, stream, n]))
            for n in range(getattr(settings, split))
        ]
        for stream, split in enumerate(("train", "validation", "test"))
    }


def random_story(recipe: Recipe, random: Generator) -> Story:
    count = 1 + (random.random() < recipe.two_changes)
    kinds = [KINDS[x] for x in sorted(1 + random.choice(len(KINDS) - 1, count, replace=False))]
    while True:
        objects = [
            replace(item, size="tiny") if random.random() < recipe.tiny_objects else item
            for item in random_scene(int(random.integers(3, 5)), random)
        ]
        afters = [
            _changed(kind, x, objects, random)
            for kind, x in zip(kinds, objects[:count], strict=True)
        ]
        changes = [Change(k, x, y) for k, x, y in zip(kinds, objects, afters, strict=False) if y]
        if len(changes) == count:
            return Story(changes, objects[count:])


def _changed(kind: str, item: SceneObject, scene: Objects, random: Generator) -> SceneObject | None:
    if kind == "colour":
        free = [colour for colour in COLOURS if all(x.colour != colour for x in scene)]
        return replace(item, colour=free[random.integers(len(free))])
    if kind == "material":
        return replace(item, material=MATERIALS[1 - MATERIALS.index(item.material)])
    if kind != "move":
        return item
    margin = SIZES[item.size] / 2
    places = random.uniform(margin, 1 - margin, (PLACES_TRIED, 2)).tolist()
    moved = (replace(item, centre_xy=tuple(place)) for place in places)
    return next((x for x in moved if not any(map(x.touches, scene))), None)


def _scene(name: str, recipe: Recipe, random: Generator) -> Scene:
    story = random_story(recipe, random)
    return [
        Pair(
            id=f"{name}-{ending}",
            captions=[tokenise(own.caption)],
            view=partial(
                _view,
                own,
                random.uniform(-recipe.camera_shift, recipe.camera_shift, 2),
                random.uniform(1 - recipe.light, 1 + recipe.light, 2),
            ),
            kinds=tuple(change.kind for change in own.changes) or NONE,
            objects=tuple(change.before.shape for change in own.changes),
            decoy=own.kept[0].shape,
        )
        for ending, own in (("change", story), ("same", Story([], story.before)))
    ]


def _view(story: Story, shift_xy: np.ndarray, lights: np.ndarray, size: int) -> View:
    def shifted(objects: Objects) -> Objects:
        return [replace(x, centre_xy=tuple(shift_xy + x.centre_xy)) for x in objects]

    def boxes(before: Objects, after: Objects) -> list[np.ndarray]:
        return [np.reshape([x.box_xywh for x in own], (-1, 4)) for own in (before, shifted(after))]

    first = story.changes[:1] if story.changes[1:] else []
    pictures = (np.asarray(draw_scene(x, size)) for x in (story.before, shifted(story.after)))
    return View(
        [*map(relight, pictures, lights)],
        boxes([x.before for x in story.changes], [x.after for x in story.changes]),
        boxes(story.kept[:1], story.kept[:1]),
        boxes([x.before for x in first], [x.after for x in first]),
    )
