"""Cues that know the input, and not the task. A study names those that suit its segments."""

from collections.abc import Mapping, Sequence

import numpy as np


def of_tiles(tiles: np.ndarray) -> list[np.ndarray]:
    """Brightness and contrast: [..., height, width, channels] -> [...]."""
    tiles = tiles.astype(np.float32)
    return [tiles.mean((-3, -2, -1)), np.sqrt(tiles.var((-3, -2)).mean(-1))]


def of_pictures(pictures: np.ndarray, grid: tuple[int, int]) -> list[np.ndarray]:
    """Each cell's brightness, its contrast, and how far its colours are from the picture's mean.

    [..., height, width, channels] -> [..., cells].
    """
    pixels = pictures.astype(np.float32)
    means, squares = (over_cells(x, grid) for x in (pixels, np.square(pixels)))
    contrast = (squares - np.square(means)).mean(-1)
    apart = np.square(means - means.mean(-2, keepdims=True)).mean(-1)
    return [means.mean(-1), contrast, contrast + apart]


def of_words(words: Sequence[str], counts: Mapping[str, int]) -> list[np.ndarray]:
    """Length, rarity, a capital or a digit, being punctuation, and nearness to either end."""
    words, places = [x.strip() for x in words], np.arange(len(words))
    traits = [
        (len(x), -counts[x.lower()], x[0].isupper() or x[0].isdigit(), not x[0].isalnum())
        for x in words
    ]
    return [*np.array(traits, float).T, places, -places]


def over_cells(pictures: np.ndarray, grid: tuple[int, int]) -> np.ndarray:
    """Means, to the nearest pixel: [..., height, width, channels] -> [..., cells, channels]."""
    for axis, count in zip((-3, -2), grid, strict=True):
        edges = np.arange(count + 1) * pictures.shape[axis] // count
        sizes = np.diff(edges).clip(min=1).reshape(-1, *[1] * (-1 - axis))
        pictures = np.add.reduceat(pictures, edges[:-1], axis, dtype=float) / sizes
    return pictures.reshape(*pictures.shape[:-3], -1, pictures.shape[-1])


def feature_norm(features: np.ndarray) -> np.ndarray:
    """[..., rows, columns, channels] -> [..., cells]."""
    norms = np.linalg.norm(features.astype(np.float32), axis=-1)
    return norms.reshape(*norms.shape[:-2], -1)
