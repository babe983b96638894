"""Shrink a picture to one tile, and fill the others with the backgrounds of training pictures."""

from collections.abc import Callable, Sequence

import numpy as np

from ....core.settings import SettingError
from ....datasets.boxes import Box
from ....datasets.layouts import Photos
from ....datasets.picture import read_shape, read_with_size
from ..settings import Data
from .photos import View, view

Window = tuple[int, int, int, int]  # left, top, right and bottom
LEAST_STRIP = 0.2  # of the picture's side; a narrower one would be a smear


def among_clutter(photos: Photos, training: Sequence[int], settings: Data) -> Callable[[int], View]:
    tiles, side = settings.tiles, settings.image_size // settings.tiles
    strips = [
        (photos.files[index], strip)
        for index in training
        if (box := photos.boxes[index])
        and (shape := read_shape(photos.files[index]))
        and (strip := beside(box, shape.size_wh[0], shape.size_wh[1] - photos.banner))
    ]
    if not strips:
        raise SettingError(("tiles",), "no training picture has a box with room beside it.")

    def background(number: int) -> np.ndarray:
        file, strip = strips[number]
        return read_with_size(file, side, window=lambda *_: strip)[0]

    def cluttered(index: int) -> View:
        random = np.random.default_rng([settings.seed, index])
        own, place = view(photos, index, side, crop=False), int(random.integers(tiles**2))
        pieces = [*map(background, random.integers(len(strips), size=tiles**2 - 1))]
        pieces.insert(place, own.pixels)
        rows = [np.hstack(pieces[x : x + tiles]) for x in range(0, tiles**2, tiles)]
        corner = np.array([place % tiles, place // tiles])
        near = own.boxes_xywh[:, :2].clip(0, 1)  # a box must not reach into the next tile
        far = (own.boxes_xywh[:, :2] + own.boxes_xywh[:, 2:]).clip(0, 1)
        seen = ((own.parts_xy >= 0) & (own.parts_xy <= 1)).all(-1, keepdims=True)
        return own._replace(
            pixels=np.vstack(rows),
            boxes_xywh=np.hstack([corner + near, far - near]) / tiles,
            parts_xy=np.where(seen, corner + own.parts_xy, np.nan) / tiles,
        )

    return cluttered


def beside(box: Box, width: int, height: int) -> Window | None:
    """The largest of the four strips that a picture's box leaves free, if it is wide enough."""
    x, y, box_width, box_height = box
    shares = {
        (0, 0, int(x), height): x / width,
        (int(x + box_width) + 1, 0, width, height): 1 - (x + box_width + 1) / width,
        (0, 0, width, int(y)): y / height,
        (0, int(y + box_height) + 1, width, height): 1 - (y + box_height + 1) / height,
    }
    strip = max(shares, key=shares.__getitem__)
    return strip if shares[strip] >= LEAST_STRIP else None
