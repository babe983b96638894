"""Give each example's lists one shape, so that they stack into columns."""

from collections.abc import Sequence

import numpy as np


def pad(values: Sequence | np.ndarray, shape: tuple[int, ...], fill: int, kind: type) -> np.ndarray:
    padded = np.full(shape, fill, kind)
    if len(values):
        padded[: len(values)] = values
    return padded
