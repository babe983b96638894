"""An example as a picture, with a place on it for each segment. The gallery and inspect show it."""

import io
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image

LARGEST_TILE, LARGEST_SIDE = 96, 768  # pixels
SPECTROGRAM = 600, 120  # its width and height


class Drawing(NamedTuple):
    png: bytes
    regions_xywh: np.ndarray  # [segments, 4], in shares of the picture's width and height
    text: str = ""  # what else the example holds, such as its question
    maps: int = 1  # how many share the segments, end to end


def draw_tiles(tiles: Sequence[Image.Image]) -> Drawing:
    """Lay equally large pictures out in rows, one for each segment."""
    columns = math.ceil(math.sqrt(len(tiles)))
    rows = math.ceil(len(tiles) / columns)
    scale = min(1, min(LARGEST_TILE, LARGEST_SIDE // columns) / max(tiles[0].size))
    width, height = (max(1, round(side * scale)) for side in tiles[0].size)
    canvas = Image.new("RGB", (columns * width, rows * height), "white")
    for index, tile in enumerate(tiles):
        row, column = divmod(index, columns)
        canvas.paste(tile.resize((width, height)), (column * width, row * height))
    return Drawing(as_png(canvas), grid_regions(rows, columns)[: len(tiles)])


def draw_spectrogram(levels: np.ndarray) -> np.ndarray:
    """[bands, frames] -> [height, width, 3] in uint8, with low tones below and loud ones dark."""
    shades = 255 * (levels.max() - levels[::-1]) / (np.ptp(levels) or 1)
    return np.asarray(Image.fromarray(shades.astype(np.uint8)).resize(SPECTROGRAM).convert("RGB"))


def grid_regions(rows: int, columns: int) -> np.ndarray:
    cells = np.ndindex(rows, columns)
    return np.array([(x / columns, y / rows, 1 / columns, 1 / rows) for y, x in cells])


def as_png(image: Image.Image) -> bytes:
    image.save(stream := io.BytesIO(), "PNG")
    return stream.getvalue()


def as_jpeg(image: Image.Image, quality: int = 90) -> bytes:
    image.save(stream := io.BytesIO(), "JPEG", quality=quality)
    return stream.getvalue()
