"""Drawn scenes: a few shapes that do not overlap, each with a colour, a size and a material."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from PIL import Image, ImageChops, ImageDraw

COLOURS = {
    "red": (220, 50, 47),
    "green": (40, 170, 70),
    "blue": (50, 100, 230),
    "yellow": (240, 210, 40),
    "purple": (160, 70, 200),
    "white": (240, 240, 240),
}
SIZES = {
    "tiny": 0.125,
    "small": 0.22,
    "large": 0.3,
}  # an object's side, as a share of the picture's
MATERIALS = ("solid", "striped")
RELATIONS = ("left of", "right of", "above", "below")
BACKGROUND = (45, 45, 52)
GAP, STRIPES = 0.02, 3  # between objects, and across one
SMOOTHING = 4  # a scene is drawn this many times larger, and shrunk


def _ring(radii: Sequence[float], repeats: int) -> np.ndarray:
    angles = np.linspace(0, 2 * math.pi, len(radii) * repeats, endpoint=False)
    return np.tile(radii, repeats)[:, None] * np.column_stack([np.sin(angles), -np.cos(angles)])


def _fit(outline: Sequence[Sequence[float]] | np.ndarray) -> np.ndarray:
    """Stretch an outline to fill the unit square."""
    return (np.array(outline) - np.min(outline, axis=0)) / np.ptp(outline, axis=0)


_ARM = [(-1, -3), (1, -3), (1, -1), (3, -1), (3, 1), (1, 1)]
SHAPES = {
    "circle": _fit(_ring([1], 24)),
    "square": _fit([(0, 0), (1, 0), (1, 1), (0, 1)]),
    "triangle": _fit(_ring([1], 3)),
    "diamond": _fit(_ring([1], 4)),
    "cross": _fit([*_ARM, *((-x, -y) for x, y in _ARM)]),
    "star": _fit(_ring([1, 0.42], 5)),
}


@dataclass(frozen=True, kw_only=True)
class SceneObject:
    """Places and lengths are shares of the picture, from its top left."""

    shape: str
    colour: str
    size: str
    material: str
    centre_xy: tuple[float, float]

    @property
    def box_xywh(self) -> np.ndarray:
        side = SIZES[self.size]
        return np.array([*np.subtract(self.centre_xy, side / 2), side, side])

    @property
    def outline(self) -> np.ndarray:
        """Its mask, as a polygon [points, 2]."""
        return self.box_xywh[:2] + SIZES[self.size] * SHAPES[self.shape]

    def touches(self, other: "SceneObject") -> bool:
        distance = max(abs(a - b) for a, b in zip(self.centre_xy, other.centre_xy, strict=True))
        return distance < (SIZES[self.size] + SIZES[other.size]) / 2 + GAP

    def relation_to(self, other: "SceneObject") -> str:
        """Along the axis on which they lie farther apart."""
        x, y = np.subtract(self.centre_xy, other.centre_xy)
        return RELATIONS[int(x > 0) if abs(x) > abs(y) else 2 + int(y > 0)]


def random_scene(count: int, random: Generator) -> list[SceneObject]:
    """No two objects share a shape or a colour, so either word picks out one."""
    shapes, colours = (
        random.choice([*x], count, replace=False).tolist() for x in (SHAPES, COLOURS)
    )
    sizes, materials = (random.choice(x, count).tolist() for x in (("small", "large"), MATERIALS))
    while True:
        scene = []
        for shape, colour, size, material in zip(shapes, colours, sizes, materials, strict=True):
            x, y = random.uniform(SIZES[size] / 2, 1 - SIZES[size] / 2, 2).tolist()
            new = SceneObject(
                shape=shape, colour=colour, size=size, material=material, centre_xy=(x, y)
            )
            if any(map(new.touches, scene)):
                break
            scene.append(new)
        else:
            return scene


def crowded_scene(most: int, random: Generator) -> list[SceneObject]:
    """Up to so many objects, as room allows. They may share a shape or a colour."""
    scene: list[SceneObject] = []
    for _ in range(most):
        choices = ([*SHAPES], [*COLOURS], ("small", "large"), MATERIALS)
        shape, colour, size, material = (x[random.integers(len(x))] for x in choices)
        for x, y in random.uniform(SIZES[size] / 2, 1 - SIZES[size] / 2, (10, 2)).tolist():
            new = SceneObject(
                shape=shape, colour=colour, size=size, material=material, centre_xy=(x, y)
            )
            if not any(map(new.touches, scene)):
                scene.append(new)
                break
    return scene


def draw_scene(scene: Sequence[SceneObject], side: int) -> Image.Image:
    large = side * SMOOTHING
    canvas = Image.new("RGB", (large, large), BACKGROUND)
    for item in scene:
        corner = (item.box_xywh[:2] * large - 2).astype(int).clip(0)  # of a patch around it
        span = math.ceil(SIZES[item.size] * large) + 4
        mask, shade = Image.new("L", (span, span)), Image.new("L", (span, span), 255)
        ImageDraw.Draw(mask).polygon((item.outline * large - 0.5 - corner).ravel().tolist(), 255)
        if item.material == "striped":
            _, top, _, height = item.box_xywh * large
            for y in top - corner[1] + height * (np.arange(STRIPES) + 0.5) / STRIPES:
                ImageDraw.Draw(shade).line((0, y, span, y), 150, round(height / STRIPES / 2))
        canvas.paste(COLOURS[item.colour], (*corner.tolist(),), ImageChops.darker(mask, shade))
    return canvas.reduce(SMOOTHING)
