"""Classes of points. Each is uniform on a box, which may be a single point, plus Gaussian noise."""

from dataclasses import dataclass

import numpy as np

from ..core.errors import InputError
from ..core.files import load_json
from .collect import File


@dataclass(frozen=True, kw_only=True)
class Points:
    name: str
    classes: tuple[str, ...]
    foreground: tuple[str, ...]  # the classes that the file marks so
    means: np.ndarray  # [classes, dimensions]
    widths: np.ndarray  # [classes, dimensions], of the boxes
    deviation: float


def read_points(file: File) -> Points:
    document = load_json(file.content, file.place)
    try:
        # By name, since the order of keys means nothing in JSON.
        foreground, background = (sorted(document[x].items()) for x in ("foreground", "background"))
        classes, places = zip(*foreground, *background, strict=True)
        ranges = np.array([list(map(_as_range, place)) for place in places], dtype=float)
        name, deviation = str(document["name"]), float(document["deviation"])
    except (KeyError, AttributeError, TypeError, ValueError) as error:
        raise InputError(
            f"{file.place}: needs a name, a deviation, and a foreground and a background that map "
            f"each class to the coordinates of its mean, or to a range for each ({error!r})."
        ) from error
    if len(set(classes)) < len(classes):
        raise InputError(f"{file.place}: a class is in both the foreground and the background.")
    if ranges.shape[2:] != (2,) or not np.isfinite(ranges).all():
        raise InputError(f"{file.place}: each mean must be a list of finite numbers or ranges.")
    if not 0 <= deviation < np.inf:
        raise InputError(f"{file.place}: deviation: must be finite and not negative.")
    return Points(
        name=name,
        classes=classes,
        foreground=classes[: len(foreground)],
        means=ranges.mean(-1),
        widths=np.ptp(ranges, axis=-1),
        deviation=deviation,
    )


def _as_range(coordinate: object) -> list[object]:
    if isinstance(coordinate, str):
        raise TypeError(f"{coordinate!r} is text")
    return coordinate if isinstance(coordinate, list) else [coordinate, coordinate]
