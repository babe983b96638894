"""smallNORB (LeCun, Huang and Bottou, 2004). Of each stereo pair, we take the first picture."""

import math
import struct

import numpy as np

from ..core.errors import InputError
from .collect import File
from .images import Images, join_splits

CLASSES = ("animal", "human", "airplane", "truck", "car")
FILES = tuple(
    f"smallnorb-5x{instances}x9x18x6x2x96x96-{split}-{kind}.mat"
    for instances, split in (("46789", "training"), ("01235", "testing"))
    for kind in ("dat", "cat")
)
MAGIC = {"u1": 0x1E3D4C55, "<i4": 0x1E3D4C54}


def read_smallnorb(train: File, train_labels: File, test: File, test_labels: File) -> Images:
    first, second = _parse_pair(train, train_labels), _parse_pair(test, test_labels)
    if first[0].shape[1:] != second[0].shape[1:]:
        raise InputError(f"{test.place}: its pictures and the training ones differ in size.")
    return join_splits("smallNORB", CLASSES, [first], second)


def _parse_pair(images: File, labels: File) -> tuple[np.ndarray, np.ndarray]:
    pixels, classes = _parse_matrix(images, "u1", axes=4), _parse_matrix(labels, "<i4", axes=1)
    if len(pixels) != len(classes):
        cause = f"has {len(classes):,} labels for the {len(pixels):,} images of {images.place}"
        raise InputError(f"{labels.place}: {cause}.")
    if (odd := ~np.isin(classes, range(len(CLASSES)))).any():
        raise InputError(f"{labels.place}: label {odd.argmax() + 1} is not from 0 to 4.")
    return pixels[:, 0, :, :, None], classes


def _parse_matrix(file: File, kind: str, axes: int) -> np.ndarray:
    header = struct.Struct(f"<{2 + max(axes, 3)}I")  # it has at least three lengths
    if len(file.content) < header.size:
        raise InputError(f"{file.place}: truncated within its header.")
    magic, count, *lengths = header.unpack_from(file.content)
    if magic != MAGIC[kind]:
        raise InputError(f"{file.place}: its magic number is {magic:#x}, not {MAGIC[kind]:#x}.")
    if count != axes:
        raise InputError(f"{file.place}: has {count} axes, not {axes}.")
    found = len(file.content) - header.size
    if found != (promised := math.prod(lengths[:axes]) * np.dtype(kind).itemsize) or not found:
        cause = f"it holds {found:,} bytes, and its header promises {promised:,}"
        raise InputError(f"{file.place}: truncated or corrupt: {cause}.")
    return np.frombuffer(file.content, kind, offset=header.size).reshape(lengths[:axes])
