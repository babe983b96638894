"""Numbers that a user hands over in Python."""

from typing import Any

import numpy as np

from ..core.errors import InputError

ROUNDING = 1e-4  # by so much, resizing a mask may carry it past 0 or 1


def as_array(values: Any, name: str) -> np.ndarray:
    """From nested lists, an array, or a tensor on any device."""
    if hasattr(values, "detach"):
        values = values.detach().cpu()
        values = values.float() if "bfloat16" in str(values.dtype) else values
    try:
        array = np.asarray(values)
    except (ValueError, TypeError, RuntimeError) as error:
        raise InputError(f"{name}: must be an array of numbers ({error}).") from error
    if array.dtype.kind not in "biuf":
        raise InputError(f"{name}: must hold numbers alone, not {array.dtype.name} values.")
    return array
