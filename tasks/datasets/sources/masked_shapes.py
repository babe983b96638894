"""Drawn pictures in a folder for each class, with masks. The class is the colour of the shape."""

from pathlib import Path

import numpy as np
from PIL import Image

from ..scenes import BACKGROUND, SceneObject, draw_scene

SIDE, EACH = 64, 120
CLASSES, SHAPES = ("blue", "yellow"), ("circle", "square", "cross")


def write_masked_shapes(folder: Path) -> None:
    random = np.random.default_rng(0)
    for colour in CLASSES:
        for kind in ("images", "masks"):
            (folder / kind / colour).mkdir(parents=True)
        for number in range(EACH):
            x, y = random.uniform(0.12, 0.38, 2)
            shape = SceneObject(
                shape=str(random.choice(SHAPES)),
                colour=colour,
                size="small",
                material="solid",
                centre_xy=(x, y),
            )
            picture = draw_scene([shape], 2 * SIDE).crop((0, 0, SIDE, SIDE))  # to enlarge the shape
            mask = (np.asarray(picture) != BACKGROUND).any(-1)
            picture.save(folder / "images" / colour / f"{number}.png")
            Image.fromarray(mask).save(folder / "masks" / colour / f"{number}.png")
