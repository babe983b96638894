"""What an array's axes and signs mean. Where a shape can be read two ways, the user says which."""

import re

import numpy as np
from PIL import ImageOps

from ...core.errors import InputError, unknown
from ..picture import Picture, open_picture
from .rows import SIGNED

Axes = tuple[str, ...]

SIGNS = {
    "positive": "Negative attributions count as zero.",
    "absolute": "Attributions count by their absolute value.",
}
MAX_CELLS = 2**22  # of one map
_ORDER = ("c", "layers", "heads", "h", "w")
_SPELLINGS = {
    **{name: name for name in ("n", "s", *_ORDER)},
    **{"b": "n", "batch": "n", "segments": "s", "channels": "c", "height": "h", "width": "w"},
    **{"l": "layers", "layer": "layers", "head": "heads"},
}
_WAYS = {
    1: '"h w" if it is one map, or "n s" if each row is one',
    3: '"n c h w" or "n h w c" to sum over channels, or "n heads h w"',
}


def parse_axes(text: str) -> Axes:
    """Such as "n layers heads h w". `s` stands for flat segments, in place of `h w`."""
    words = re.findall(r"\w+", text.lower())
    if (word := next((x for x in words if x not in _SPELLINGS), None)) is not None:
        raise InputError(f"axes: {unknown('axis', word, ('n', 's', *_ORDER))}")
    axes = tuple(_SPELLINGS[word] for word in words)
    if len({*axes}) < len(axes) or "n" in axes[1:] or {*axes} & {*"hws"} not in ({*"hw"}, {"s"}):
        raise InputError(
            f"axes: {text!r} must have h and w, or else s; each once, and any n first."
        )
    return axes


def arrange(array: np.ndarray, axes: Axes | None, place: str) -> np.ndarray:
    """One example's array -> [layers, heads, height, width]."""
    if array.dtype.kind not in "biuf" or not array.size:
        raise InputError(f"{place}: must hold numbers, not {[*array.shape]} of {array.dtype.name}.")
    own = ["w" if x == "s" else x for x in axes or _usual(array, place) if x != "n"]
    if array.ndim == len(own) + 1 and len(array) == 1:  # a batch of one
        array = array[0]
    if array.ndim != len(own):
        cause = f"an example has the shape {[*array.shape]}, and the axes {' '.join(own)}"
        raise InputError(f"{place}: {cause}.")
    full = [*own, *(x for x in _ORDER if x not in own)]
    array = array.reshape(*array.shape, *[1] * (len(full) - len(own)))
    array = array.transpose([full.index(x) for x in _ORDER])
    if array[0, 0, 0].size > MAX_CELLS:
        raise InputError(f"{place}: a map has more than the limit of {MAX_CELLS:,} cells.")
    return array.sum(0, dtype=float)


def _usual(array: np.ndarray, place: str) -> Axes:
    shape = array.shape
    if len(shape) == 3 and 1 in (shape[0], shape[-1]):
        return ("c", "h", "w") if shape[0] == 1 else ("h", "w", "c")
    if len(shape) not in (2, 4) and shape[:-4] != (1,):
        ways = _WAYS.get(len(shape), '"n layers heads h w" or the like')
        raise InputError(
            f"{place}: with the shape {[*shape]} for an example, its axes could be read in more "
            f"than one way. Give --axes (in Python, `axes=`): {ways}."
        )
    is_square = shape[-1] == shape[-2] > 4
    if is_square and array.dtype.kind == "f" and np.allclose(array.sum(-1), 1, atol=0.01):
        raise InputError(
            f"{place}: each row sums to 1, as in attention from token to token. Save one query's "
            "row, shaped as the grid; or if these are maps, say so with --axes."
        )
    return ("h", "w") if len(shape) == 2 else ("layers", "heads", "h", "w")


def with_sign(values: np.ndarray, sign: str | None) -> np.ndarray:
    if sign is not None and sign not in SIGNS:
        raise InputError(f"sign: {unknown('rule', sign, SIGNS)}")
    if sign is None or values.dtype.kind in "bu":
        return values
    return abs(values.astype(float)) if sign == "absolute" else values.clip(min=0)


def check_sign(values: np.ndarray, place: str) -> None:
    if (values < 0).any():
        raise InputError(f"{place}: has negative values. {SIGNED}.")


def read_grey(file: Picture) -> np.ndarray:
    """A map that was saved as a picture."""
    with open_picture(file) as image:
        upright = ImageOps.exif_transpose(image)
        if upright.mode.startswith(("I", "F")) or upright.mode == "L":
            return np.asarray(upright)
        pixels = np.asarray(upright.convert("RGBA"))
    if (pixels[..., 1:3] != pixels[..., :1]).any() or np.ptp(pixels[..., 3]):
        raise InputError(
            f"{file}: is in colour or partly transparent, as a drawn heat map is. Save the map "
            "itself, in grey or as .npy."
        )
    return pixels[..., 0]
