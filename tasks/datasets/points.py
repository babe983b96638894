"""Classes of points, each a Gaussian around its mean."""

from dataclasses import dataclass

import numpy as np

from ..errors import InputError
from ..files import load_json
from .collect import File


@dataclass(frozen=True, kw_only=True)
class Points:
    name: str
    classes: tuple[str, ...]
    means: np.ndarray  # [classes, dimensions]
    deviation: float


def read_points(file: File) -> Points:
    document = load_json(file.content, file.place)
    try:
        points = Points(
            name=str(document["name"]),
            classes=tuple(document["means"]),
            means=np.array(list(document["means"].values()), dtype=float),
            deviation=float(document["deviation"]),
        )
    except (KeyError, AttributeError, TypeError, ValueError) as error:
        raise InputError(
            f"{file.place}: needs a name, a deviation, and means that map each class to a list "
            f"of coordinates ({error!r})."
        ) from error
    if points.means.ndim != 2 or not points.means.size or not np.isfinite(points.means).all():
        raise InputError(f"{file.place}: means: each must be a list of finite numbers.")
    if not 0 <= points.deviation < np.inf:
        raise InputError(f"{file.place}: deviation: must be finite and not negative.")
    return points
