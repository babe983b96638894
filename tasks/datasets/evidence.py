"""Boxes or a pixel mask -> the share of each cell of a grid that they cover.

Cells come row by row, as a ViT orders its patches. They need not divide the picture evenly.
"""

from typing import Any

import numpy as np

from ..core.errors import InputError
from .maps.rows import as_array


def evidence_from_mask(mask: Any, grid_hw: tuple[int, int]) -> np.ndarray:
    """[height, width], of booleans or shares from 0 to 1 -> [rows × columns]."""
    pixels = as_array(mask, "mask")
    if pixels.ndim != 2 or not pixels.size:
        raise InputError(f"mask: must have the shape [height, width], not {[*pixels.shape]}.")
    if not 0 <= pixels.min() <= pixels.max() <= 1:
        raise InputError("mask: must lie from 0 to 1. For a picture of a mask, give `mask > 0`.")
    return _cover(pixels, *(np.arange(side + 1) for side in pixels.shape), grid_hw=grid_hw)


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
    if len(size_hw) != 2 or not all(0 < side < np.inf for side in size_hw):
        raise InputError(f"size_hw: must be a height and a width above 0, not {size_hw}.")
    # Cut the picture along every edge of a box. Each piece is then wholly in or wholly out.
    edges, spans = [], []
    for axis, side in zip((1, 0), size_hw, strict=True):
        ends = np.column_stack([boxes[:, axis], boxes[:, axis] + boxes[:, axis + 2]]).clip(0, side)
        edges.append(np.unique([0, side, *ends.ravel()]))
        spans.append(np.searchsorted(edges[-1], ends))
    pieces = np.zeros([len(x) - 1 for x in edges], dtype=bool)
    for (top, bottom), (left, right) in zip(*spans, strict=True):
        pieces[top:bottom, left:right] = True
    return _cover(pieces, *edges, grid_hw=grid_hw)


def _cover(pieces: np.ndarray, *edges: np.ndarray, grid_hw: tuple[int, int]) -> np.ndarray:
    counts = np.asarray(grid_hw)
    if counts.shape != (2,) or counts.dtype.kind not in "iu" or counts.min() < 1:
        raise InputError(f"grid_hw: must be whole numbers of rows and columns, not {grid_hw}.")
    rows, columns = (_overlaps(x, count) for x, count in zip(edges, counts, strict=True))
    return (rows @ pieces @ columns.T).clip(0, 1).ravel()


def _overlaps(edges: np.ndarray, cells: int) -> np.ndarray:
    """The share of each cell that each piece takes along one axis, [cells, pieces]."""
    return np.diff((edges * cells / edges[-1] - np.arange(cells)[:, None]).clip(0, 1))
