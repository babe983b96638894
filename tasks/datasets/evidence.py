"""Boxes or a pixel mask -> the share of each cell of a grid that they cover.

Cells come row by row, as a ViT orders its patches. They need not divide the picture evenly.
"""

from functools import lru_cache
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from ..core.errors import InputError
from .values import ROUNDING, as_array

LEAST_SIDE = 8  # on a smaller picture, a box of one pixel may be meant


def evidence_from_mask(mask: Any, grid_hw: tuple[int, int]) -> np.ndarray:
    """[height, width], of booleans or shares from 0 to 1 -> [rows × columns]."""
    pixels = as_array(mask, "mask")
    if pixels.ndim != 2 or not pixels.size:
        raise InputError(f"mask: must have the shape [height, width], not {[*pixels.shape]}.")
    if not -ROUNDING <= pixels.min() <= pixels.max() <= 1 + ROUNDING:
        raise InputError(
            f"mask: must lie from 0 to 1, and has the values {name_values(np.unique(pixels))}. "
            "Which is the object? Give `mask == value`."
        )
    if pixels.shape != _counts(grid_hw):
        rows, columns = map(_pixel_overlaps, pixels.shape, _counts(grid_hw))
        pixels = (columns @ (rows @ pixels.astype(float)).T).T
    return pixels.astype(float).clip(0, 1).ravel()


def name_values(values: np.ndarray) -> str:
    return (
        ", ".join(f"{x:g}" for x in values)
        if len(values) <= 12
        else f"{values[0]:g} to {values[-1]:g}"
    )


def evidence_from_boxes(
    boxes_xywh: Any, size_hw: tuple[float, float], grid_hw: tuple[int, int]
) -> np.ndarray:
    """The union of boxes [boxes, 4], or of one, in pixels from the top left -> [rows × columns].

    What lies outside the picture is cut off.
    """
    boxes = as_array(boxes_xywh, "boxes_xywh").astype(float)
    if boxes.size and (boxes.ndim not in (1, 2) or boxes.shape[-1] != 4):
        raise InputError(f"boxes_xywh: must have the shape [boxes, 4], not {[*boxes.shape]}.")
    boxes = boxes.reshape(-1, 4)
    if (bad := ~np.isfinite(boxes).all(1) | (boxes[:, 2:] < 0).any(1)).any():
        cause = "must be finite, with a width and a height of 0 or more"
        raise InputError(f"boxes_xywh[{bad.argmax()}]: {boxes[bad.argmax()].tolist()} {cause}.")
    size = as_array(size_hw, "size_hw")
    if size.shape != (2,) or not all(0 < side < np.inf for side in size):
        raise InputError(f"size_hw: must be a height and a width above 0, not {size_hw}.")
    if boxes[:, 2:].any() and boxes.max() <= 1 and size.min() > LEAST_SIDE:
        raise InputError(
            "boxes_xywh: these seem to be shares of the picture, and would cover under a pixel. "
            "Give pixels, or `size_hw=(1, 1)`."
        )
    # Cut the picture along every edge of a box. Each piece is then wholly in or wholly out.
    edges, spans = [], []
    for axis, side in zip((1, 0), size, strict=True):
        ends = np.column_stack([boxes[:, axis], boxes[:, axis] + boxes[:, axis + 2]]).clip(0, side)
        edges.append(np.unique([0, side, *ends.ravel()]))
        spans.append(np.searchsorted(edges[-1], ends))
    pieces = np.zeros([len(x) - 1 for x in edges], dtype=bool)
    for (top, bottom), (left, right) in zip(*spans, strict=True):
        pieces[top:bottom, left:right] = True
    rows, columns = map(_overlaps, edges, _counts(grid_hw))
    return (rows @ pieces @ columns.T).clip(0, 1).ravel()


def _counts(grid_hw: tuple[int, int]) -> tuple[int, ...]:
    counts = np.asarray(grid_hw)
    if counts.shape != (2,) or counts.dtype.kind not in "iu" or counts.min() < 1:
        raise InputError(f"grid_hw: must be whole numbers of rows and columns, not {grid_hw}.")
    return tuple(counts.tolist())


@lru_cache(256)
def _pixel_overlaps(pixels: int, cells: int) -> csr_array:
    """As `_overlaps`, in whole numbers of a unit that divides both a pixel and a cell."""
    cuts = np.union1d(np.arange(pixels + 1) * cells, np.arange(cells + 1) * pixels)
    return csr_array((np.diff(cuts) / pixels, (cuts[:-1] // pixels, cuts[:-1] // cells)))


def _overlaps(edges: np.ndarray, cells: int) -> np.ndarray:
    """The share of each cell that each piece takes along one axis, [cells, pieces]."""
    return np.diff((edges * cells / edges[-1] - np.arange(cells)[:, None]).clip(0, 1))
