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
    foreground: tuple[str, ...]  # the classes that the file marks so
    means: np.ndarray  # [classes, dimensions]
    deviation: float


def read_points(file: File) -> Points:
    document = load_json(file.content, file.place)
    try:
        # By name, since the order of keys means nothing in JSON.
        foreground, background = (sorted(document[x].items()) for x in ("foreground", "background"))
        classes, means = zip(*foreground, *background, strict=True)
        points = Points(
            name=str(document["name"]),
            classes=classes,
            foreground=classes[: len(foreground)],
            means=np.array(means, dtype=float),
            deviation=float(document["deviation"]),
        )
    except (KeyError, AttributeError, TypeError, ValueError) as error:
        raise InputError(
            f"{file.place}: needs a name, a deviation, and a foreground and a background that map "
            f"each class to the coordinates of its mean ({error!r})."
        ) from error
    if len(set(classes)) < len(classes):
        raise InputError(f"{file.place}: a class is in both the foreground and the background.")
    if points.means.ndim != 2 or not points.means.size or not np.isfinite(points.means).all():
        raise InputError(f"{file.place}: each mean must be a list of finite numbers.")
    if not 0 <= points.deviation < np.inf:
        raise InputError(f"{file.place}: deviation: must be finite and not negative.")
    return points
