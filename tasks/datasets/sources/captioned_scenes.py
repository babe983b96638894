"""Drawn scenes with captions, as one archive in COCO's format."""

import io
import json
from pathlib import Path
from typing import Any
from zipfile import ZipFile, ZipInfo

import numpy as np
from numpy.random import Generator

from ..scenes import SHAPES, SceneObject, draw_scene, random_scene

SIDE, CAPTIONS = 48, 2
SCENES = {"train": 4500, "val": 500}
CATEGORIES = {shape: number for number, shape in enumerate(SHAPES, start=1)}


def write_captioned_scenes(folder: Path, scenes: dict[str, int] = SCENES) -> None:
    random = np.random.default_rng(0)
    with ZipFile(folder / "shapes.zip", "w") as archive:  # ZipInfo's fixed date keeps its bytes
        for split, count in scenes.items():
            images, captions, objects = [], [], []
            for number in range(count):
                scene = random_scene(int(random.integers(2, 5)), random)
                name = f"{split}{number}.png"
                draw_scene(scene, SIDE).save(stream := io.BytesIO(), "PNG")
                archive.writestr(ZipInfo(f"{split}/{name}"), stream.getvalue())
                images.append({"id": number, "file_name": name, "width": SIDE, "height": SIDE})
                own = {"image_id": number}
                captions += [own | {"caption": caption(scene, random)} for _ in range(CAPTIONS)]
                objects += [own | _annotate(item) for item in scene]
            for kind, annotations in (("captions", captions), ("instances", objects)):
                document = {
                    "images": images,
                    "categories": [{"id": x, "name": name} for name, x in CATEGORIES.items()],
                    "annotations": [x | {"id": n} for n, x in enumerate(annotations)],
                }
                archive.writestr(ZipInfo(f"annotations/{kind}_{split}.json"), json.dumps(document))


def caption(scene: list[SceneObject], random: Generator) -> str:
    """Two objects and how they lie, or all of them, in any order."""
    first, second, *others = (scene[x] for x in random.permutation(len(scene)))
    if random.random() < 0.5:
        return f"{_name(first)} {first.relation_to(second)} {_name(second)}"
    return f"there is {', '.join(map(_name, [*others, first]))} and {_name(second)}"


def _name(item: SceneObject) -> str:
    # An LSTM attends before it reads the last word, so the colour must come two ahead of the noun.
    return f"a {item.colour} {item.material} {item.shape}"


def _annotate(item: SceneObject) -> dict[str, Any]:
    x, y = (item.outline * SIDE).T
    return {
        "category_id": CATEGORIES[item.shape],
        "bbox": (item.box_xywh * SIDE).round(2).tolist(),
        "segmentation": [(item.outline * SIDE).round(2).ravel().tolist()],
        "area": round(abs(x @ np.roll(y, 1) - y @ np.roll(x, 1)) / 2, 2),
        "iscrowd": 0,
    }
