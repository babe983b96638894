"""Drawn pictures in CUB's layout. The class is the colour of a small mark on a large white shape.

Marks of any colour also lie around it, so only the one inside the box tells.
"""

import io
import zipfile
from collections import defaultdict
from pathlib import Path

import numpy as np
from numpy.random import Generator

from ..scenes import COLOURS, SHAPES, SIZES, SceneObject, draw_scene

SIDE, TRAINING, TEST, CLUTTER = 48, 2000, 600, 6
CLASSES = [colour for colour in COLOURS if colour != "white"]


def write_marked_shapes(folder: Path) -> None:
    random, lists = np.random.default_rng(0), defaultdict(list)
    lists["classes.txt"] = [f"{number} {name}" for number, name in enumerate(CLASSES, start=1)]
    lists["parts/parts.txt"] = ["1 mark"]
    with zipfile.ZipFile(folder / "marked-shapes.zip", "w") as archive:
        for key in range(1, TRAINING + TEST + 1):
            label = key % len(CLASSES)
            body, mark, *_ = scene = _scene(CLASSES[label], random)
            draw_scene(scene, SIDE).save(png := io.BytesIO(), "PNG")
            archive.writestr(zipfile.ZipInfo(f"images/{key}.png"), png.getvalue())
            for name, fields in {
                "images.txt": [f"{key}.png"],
                "image_class_labels.txt": [label + 1],
                "train_test_split.txt": [int(key <= TRAINING)],
                "bounding_boxes.txt": (SIDE * body.box_xywh).round(2),
                "parts/part_locs.txt": [1, *np.multiply(SIDE, mark.centre_xy).round(2), 1],
            }.items():
                lists[name].append(" ".join(map(str, [key, *fields])))
        for name, lines in lists.items():
            archive.writestr(zipfile.ZipInfo(name), "\n".join(lines))


def _scene(colour: str, random: Generator) -> list[SceneObject]:
    def new(
        shapes: list[str], colours: list[str], size: str, xy: np.ndarray | None = None
    ) -> SceneObject:
        margin = SIZES[size] / 2 + 0.01
        x, y = random.uniform(margin, 1 - margin, 2) if xy is None else xy
        shape, colour = (str(random.choice(own)) for own in (shapes, colours))
        return SceneObject(
            shape=shape, colour=colour, size=size, material="solid", centre_xy=(x, y)
        )

    body = new(["square", "circle"], ["white"], "large")
    scene = [
        body,
        new([*SHAPES], [colour], "tiny", random.uniform(-0.04, 0.04, 2) + body.centre_xy),
    ]
    while len(scene) < 2 + CLUTTER:
        if not any(map((other := new([*SHAPES], CLASSES, "tiny")).touches, scene)):
            scene.append(other)
    return scene
