"""The cropped digits of SVHN (Netzer et al., 2011), in its two MATLAB files."""

import numpy as np

from ..core.errors import InputError
from .collect import File
from .images import Images, join_splits
from .matlab import read_variable


def read_svhn(train: File, test: File) -> Images:
    return join_splits("SVHN", tuple("0123456789"), [_parse(train)], _parse(test))


def _parse(file: File) -> tuple[np.ndarray, np.ndarray]:
    pixels, labels = (read_variable(file.content, name, file.place) for name in "Xy")
    if pixels.shape[:-1] != (32, 32, 3) or pixels.dtype != np.uint8:
        raise InputError(f"{file.place}: X must be bytes of the shape [32, 32, 3, images].")
    if labels.size != pixels.shape[3]:
        raise InputError(
            f"{file.place}: has {labels.size:,} labels for {pixels.shape[3]:,} images."
        )
    if (odd := ~np.isin(labels.ravel(), range(11))).any():
        raise InputError(f"{file.place}: label {odd.argmax() + 1} is not from 1 to 10.")
    return pixels.transpose(3, 0, 1, 2), labels.ravel() % 10  # 10 is the digit 0
