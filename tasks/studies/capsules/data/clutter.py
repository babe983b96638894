"""One image at a random place on a canvas, among fragments of others."""

from collections.abc import Sequence

import numpy as np
from numpy.random import Generator

from ..settings import FIELD, STRIDE

FRAGMENT = 6  # pixels


def place_centres(side: int) -> np.ndarray:
    """The pixel at the middle of each place's receptive field, along one axis."""
    return np.arange(FIELD // 2, side - FIELD // 2, STRIDE)


def clutter(
    image: np.ndarray, others: Sequence[np.ndarray], side: int, random: Generator
) -> tuple[np.ndarray, np.ndarray]:
    """The canvas, and the evidence: the places whose centre is in the box around the ink."""
    canvas = np.zeros((side, side, image.shape[2]), np.uint8)
    for other in others:
        size = np.array(other.shape[:2])
        middle = np.maximum(
            size // 2 - FRAGMENT // 2 + random.integers(-size // 4, size // 4 + 1), 0
        )
        _paste(canvas, other[middle[0] :, middle[1] :][:FRAGMENT, :FRAGMENT], random)
    corner, ink = _paste(canvas, image, random), np.argwhere(image.any(-1))
    centres = place_centres(side)[:, None] - corner  # [places, 2], from the image's corner
    rows, columns = ((centres >= ink.min(0, initial=side)) & (centres <= ink.max(0, initial=-1))).T
    return canvas, np.outer(rows, columns).ravel()


def _paste(canvas: np.ndarray, piece: np.ndarray, random: Generator) -> np.ndarray:
    top, left = corner = random.integers(np.subtract(canvas.shape[:2], piece.shape[:2]) + 1)
    region = canvas[top : top + piece.shape[0], left : left + piece.shape[1]]
    np.maximum(region, piece, out=region)
    return corner
