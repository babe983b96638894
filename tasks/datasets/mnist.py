"""MNIST (LeCun, Cortes and Burges), and other sets in its four IDX files."""

import math
import struct
from dataclasses import replace

import numpy as np

from ..core.errors import InputError
from .collect import File
from .images import Images, join_splits

GARMENTS = (
    *("T-shirt", "trouser", "pullover", "dress", "coat"),
    *("sandal", "shirt", "sneaker", "bag", "ankle boot"),
)


def read_mnist(
    train_images: File, train_labels: File, test_images: File, test_labels: File
) -> Images:
    train, test = _parse_pair(train_images, train_labels), _parse_pair(test_images, test_labels)
    if train[0].shape[1:] != test[0].shape[1:]:
        raise InputError(
            f"{test_images.place}: its images are {test[0].shape[1:3]} pixels, and the training "
            f"images {train[0].shape[1:3]}."
        )
    classes = tuple(map(str, range(int(max(train[1].max(), test[1].max())) + 1)))
    return join_splits("MNIST", classes, [train], test)


def read_fashion_mnist(*files: File) -> Images:
    """Of Xiao, Rasul and Vollgraf (2017)."""
    images = read_mnist(*files)
    if len(images.classes) != len(GARMENTS):
        raise InputError(f"{files[1].place}: has {len(images.classes)} classes, not 10.")
    return replace(images, name="Fashion-MNIST", classes=GARMENTS)


def _parse_pair(images: File, labels: File) -> tuple[np.ndarray, np.ndarray]:
    pixels, classes = _parse_idx(images, axes=3), _parse_idx(labels, axes=1)
    if len(pixels) != len(classes):
        raise InputError(
            f"{labels.place}: has {len(classes):,} labels for the {len(pixels):,} images of "
            f"{images.place}."
        )
    return pixels[..., None], classes


def _parse_idx(file: File, axes: int) -> np.ndarray:
    header = struct.Struct(f">{1 + axes}I")  # the magic number, then each axis's length
    if len(file.content) < header.size:
        raise InputError(f"{file.place}: truncated within its header.")
    magic, *shape = header.unpack_from(file.content)
    if magic != 0x800 + axes:  # 0x08 stands for unsigned bytes
        raise InputError(f"{file.place}: its magic number is {magic}, not {0x800 + axes}.")
    found, promised = len(file.content) - header.size, math.prod(shape)
    if found != promised or not found:
        raise InputError(
            f"{file.place}: truncated or corrupt: it holds {found:,} values, and its header "
            f"promises {promised:,}."
        )
    return np.frombuffer(file.content, np.uint8, offset=header.size).reshape(shape)
