"""An object's `segmentation`, as polygons or run lengths -> its pixels."""

import warnings
from typing import Any

import numpy as np
from pycocotools import mask as coco_mask

from ..boxes import Faults
from ..picture import MAX_PIXELS


def read_mask(segmentation: Any, size_wh: tuple[int, int], faults: Faults) -> np.ndarray | None:
    """[height, width] of booleans, or None if the object has no usable mask."""
    width, height = size_wh
    if not segmentation or width * height > MAX_PIXELS:
        return None
    if isinstance(segmentation, dict):
        kind, read, parts = "run-length mask[s]", _read_runs, [segmentation]
    else:
        nested = isinstance(segmentation, list) and isinstance(segmentation[0], list)
        kind, read, parts = "polygon[s]", _read_polygon, segmentation if nested else [segmentation]
    whole = np.zeros((height, width), dtype=bool)
    for part in parts:
        try:
            pixels = read(part, height, width)
        except (ValueError, TypeError, KeyError, OverflowError):
            pixels = None
        if pixels is None or not pixels.any():
            faults[f"degenerate {kind}, left out"] += 1
        else:
            whole |= pixels
    return whole if whole.any() else None


def is_outline(segmentation: Any, size_wh: tuple[int, int]) -> bool:
    """Whether it has the form of a mask of this picture. Nothing is decoded."""
    if isinstance(segmentation, dict):
        return segmentation.get("size") == [*size_wh[::-1]] and bool(segmentation.get("counts"))
    parts = [segmentation, *segmentation] if isinstance(segmentation, list) else []
    return any(isinstance(x, list) and len(x) >= 6 for x in parts)


def _read_polygon(polygon: Any, height: int, width: int) -> np.ndarray | None:
    points = np.array(polygon, dtype=float).reshape(-1, 2)
    # pycocotools takes four numbers for a box, and walks every edge pixel by pixel.
    if len(points) < 3 or not (np.abs(points) <= 2 * max(width, height)).all():
        return None
    return _decode(coco_mask.frPyObjects([points.ravel().tolist()], height, width)[0]) > 0


def _read_runs(runs: Any, height: int, width: int) -> np.ndarray | None:
    counts = runs["counts"]
    if runs["size"] != [height, width]:
        return None
    if isinstance(counts, str):
        # Runs that fall short leave the rest of the array as the memory was.
        pixels = _decode({"size": [height, width], "counts": counts})
        return pixels > 0 if coco_mask.encode(pixels)["counts"] == counts.encode() else None
    if sum(counts) != height * width or min(counts) < 0:
        return None
    return np.repeat(np.arange(len(counts)) % 2 == 1, counts).reshape(width, height).T


def _decode(runs: Any) -> np.ndarray:
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # its use of numpy
        return coco_mask.decode(runs)
