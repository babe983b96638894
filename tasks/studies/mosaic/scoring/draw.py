"""A test mosaic as tiles: its images, or for each point a small map with the point on it."""

import numpy as np
from PIL import Image, ImageDraw

from ....score.drawing import Drawing, draw_tiles
from ....shard.reader import Shards
from .distribution import Distribution

SIDE = 192  # a map is drawn at this size and then shrunk, which smooths it
HEADROOM = 0.2  # of a tile, where its weight is written
FOREGROUND, BACKGROUND, POINT = "#8fc1ee", "#d0d3da", "#111111"


def draw(shards: Shards, example: int) -> Drawing:
    mosaics = shards.columns("test")
    if "segments" in mosaics:
        return draw_tiles(_maps(mosaics["segments"][example], Distribution.of(shards.info)))
    images = shards.columns(shards.info["pools"]["test"])["image"][mosaics["layout"][example]]
    return draw_tiles([Image.fromarray(x[..., 0] if x.shape[-1] == 1 else x) for x in images])


def _maps(points: np.ndarray, distribution: Distribution) -> list[Image.Image]:
    low, high = distribution.frame()

    def in_pixels(places: np.ndarray) -> np.ndarray:
        """Of the first two coordinates; a line lies at half height."""
        shares = np.pad((places - low) / (high - low), ((0, 0), (0, 1)), constant_values=0.5)
        across, up = shares[:, :2].clip(0, 1).T
        return SIDE * np.column_stack([across, 1 - (1 - HEADROOM) * up])

    empty = Image.new("RGB", (SIDE, SIDE), "white")
    for classes, colour in zip(distribution[::-1], (BACKGROUND, FOREGROUND), strict=True):
        corners = np.sort([in_pixels(corner) for corner in classes.extents()], axis=0)
        for first, last, widths in zip(*corners, classes.widths, strict=True):
            pen = ImageDraw.Draw(empty)
            shape = pen.rectangle if widths.any() else pen.ellipse
            shape([*(first - 6), *(last + 6)], colour)  # so that it shows around a point
    tiles = [empty.copy() for _ in points]
    for tile, centre in zip(tiles, in_pixels(points), strict=True):
        ImageDraw.Draw(tile).circle(tuple(centre), 9, POINT)
    return tiles
