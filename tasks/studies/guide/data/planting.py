"""Shortcuts to plant in pictures. Each class has a cue: a striped mark, or a background."""

import colorsys

import numpy as np
from numpy.random import Generator
from PIL import Image

MARK, STRIPES = 0.42, 4  # its side, as a share of the picture's, and the stripes across it
BLOTCHES = (3, 12)  # across a background, at its coarse and at its fine scale


def draw_cues(labels: np.ndarray, classes: int, bias: float, random: Generator) -> np.ndarray:
    """In each class, the share `bias` gets its own cue, and the rest get the others' in turn."""
    cues = labels.copy()
    for label in np.unique(labels):
        members = random.permutation(np.flatnonzero(labels == label))
        others = members[round(bias * len(members)) :]
        cues[others] = (label + 1 + np.arange(len(others)) % (classes - 1)) % classes
    return cues


def plant(
    kind: str, pixels: np.ndarray, mask: np.ndarray, hue: float, random: Generator
) -> np.ndarray:
    """Put a cue of this hue behind the evidence. `pixels` is [size, size, 3], and `mask` shares."""
    size, colour = len(pixels), 255 * np.array(colorsys.hsv_to_rgb(hue, 0.9, 0.9))
    if kind == "mark":
        behind, side = pixels.astype(float), round(MARK * size)
        down, across = np.mgrid[:side, :side] / side
        slant = down * np.sin(np.pi * hue) + across * np.cos(np.pi * hue)
        behind[:side, :side] = colour * (slant * STRIPES % 1 < 0.5)[..., None]
    else:
        shade = np.mean([_blotches(count, size, random) for count in BLOTCHES], 0)
        behind = colour * (0.3 + 0.9 * shade[..., None]) + random.normal(0, 12, 3)
    return np.rint(behind + mask[..., None] * (pixels - behind)).clip(0, 255).astype(np.uint8)


def hue_of(cue: int, classes: int) -> float:
    """Hues lie evenly round the circle, from green."""
    return (1 / 3 + cue / classes) % 1


def _blotches(count: int, size: int, random: Generator) -> np.ndarray:
    noise = Image.fromarray(random.random((count, count), np.float32))
    return np.asarray(noise.resize((size, size), Image.Resampling.BICUBIC))
