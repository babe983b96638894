"""A map on its picture, or under its spectrogram. The picture keeps its shape and its colours."""

import numpy as np
from PIL import Image, ImageColor
from scipy.ndimage import minimum_filter

from .look import ATTENTION, EVIDENCE, INK

SIDE = 336  # pixels, of a drawing's longer side
MOST_CELLS = 42  # along a side; a finer map is averaged, or its outline would be noise
DEEPEST_VEIL, HATCH, LINE = 0.72, 12, 2
BARS = 60  # pixels, of the tallest under a spectrogram

_BLUE, _ORANGE, _INK = (ImageColor.getrgb(x) for x in (EVIDENCE, ATTENTION, INK))


def size_to_draw(*size_hw: float) -> tuple[int, int]:
    """Give a width and a height. A flat row is drawn as a strip that can be seen."""
    height, width = (max(SIDE // 8, round(SIDE * x / max(size_hw))) for x in size_hw)
    return width, height


def draw_overlay(
    picture: Image.Image, weights: np.ndarray, evidence: np.ndarray | None = None
) -> Image.Image:
    """Fade what has little weight, outline the top half of the weight, and hatch the evidence.

    `weights` is [rows, columns], and `evidence` has a share for each pixel of the picture.
    """
    weights = _coarse(weights)
    veil = _stretched(255 * DEEPEST_VEIL * (1 - _scaled(weights)), picture.size).convert("L")
    pixels = np.array(Image.composite(Image.new("RGB", picture.size, "white"), picture, veil))
    if evidence is not None and evidence.any():
        inside = evidence >= evidence.max() / 2
        diagonals = np.add.outer(np.arange(picture.height), np.arange(picture.width)) % HATCH == 0
        pixels[inside & diagonals | _rim(inside, LINE)] = _BLUE
    top = np.asarray(_stretched(top_half(weights), picture.size)) > 0
    pixels[_rim(top, LINE + 1)] = _INK
    pixels[_rim(top, LINE)] = _ORANGE
    return Image.fromarray(pixels)


def draw_alone(size: tuple[int, int], weights: np.ndarray) -> Image.Image:
    """Stand in for a picture that was not given: more weight is a deeper orange."""
    shades = _stretched(255 * _scaled(_coarse(weights)), size).convert("L")
    return Image.composite(
        Image.new("RGB", size, ATTENTION), Image.new("RGB", size, "white"), shades
    )


def draw_under_spectrogram(
    spectrogram: Image.Image, weights: np.ndarray, evidence: np.ndarray | None = None
) -> Image.Image:
    """Draw the weights as bars. `evidence` has a share for each column of pixels."""
    heights = np.asarray(_stretched(_scaled(weights.reshape(1, -1)), (spectrogram.width, 1)))
    bars = heights > np.linspace(1, 0, BARS)[:, None]
    pixels = np.vstack(
        [np.asarray(spectrogram), np.full((BARS, spectrogram.width, 3), 255)]
    ).astype(float)
    if evidence is not None:
        pixels += 0.3 * evidence.reshape(1, -1, 1) * (np.array(_BLUE) - pixels)
    pixels[-BARS:][bars] = _ORANGE
    return Image.fromarray(pixels.astype(np.uint8))


def top_half(weights: np.ndarray) -> np.ndarray:
    """Mark the fewest cells that hold half of the weight, with their ties. A flat map has none."""
    ranked = np.sort(weights, None)[::-1]
    least = ranked[np.searchsorted(ranked.cumsum(), ranked.sum() / 2)]
    return (weights >= least) & (weights > ranked[-1])


def _scaled(weights: np.ndarray) -> np.ndarray:
    weights = np.nan_to_num(weights, posinf=0)
    return weights / (weights.max() or 1)


def _coarse(weights: np.ndarray) -> np.ndarray:
    most = SIDE // 4 if len(weights) == 1 else MOST_CELLS
    size = min(most, weights.shape[1]), min(most, weights.shape[0])
    cells = Image.fromarray(_scaled(weights).astype(np.float32))
    return np.asarray(cells.resize(size, Image.Resampling.BOX), float)


def _stretched(cells: np.ndarray, size: tuple[int, int]) -> Image.Image:
    return Image.fromarray(cells.astype(np.float32)).resize(size, Image.Resampling.NEAREST)


def _rim(inside: np.ndarray, width: int) -> np.ndarray:
    return inside & (minimum_filter(inside, 2 * width + 1, mode="constant") == 0)
