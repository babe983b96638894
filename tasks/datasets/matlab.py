"""One variable of a MATLAB file, as SVHN and Stanford Cars come."""

import io
import zlib
from typing import Any

from scipy.io import loadmat
from scipy.io.matlab import MatReadError

from ..core.errors import InputError

_FAULTS = (
    MatReadError,
    ValueError,
    TypeError,
    IndexError,
    OSError,
    NotImplementedError,
    zlib.error,
)


def read_variable(content: bytes, name: str, place: object, simplify: bool = False) -> Any:
    """With `simplify`, structures become dicts, and axes of length 1 go."""
    try:
        return loadmat(io.BytesIO(content), variable_names=[name], simplify_cells=simplify)[name]
    except KeyError as error:
        raise InputError(f"{place}: has no variable {name!r}, or is truncated.") from error
    except _FAULTS as error:
        raise InputError(f"{place}: truncated, or no MATLAB 5 file ({error}).") from error
