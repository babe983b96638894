"""The 8×8 digits that scikit-learn bundles (Alpaydin and Kaynak), as `download` saves them."""

import io
import zipfile

import numpy as np

from ..core.errors import InputError
from .collect import File
from .images import Images

WHITE = 16


def read_digits(file: File) -> Images:
    try:
        with np.load(io.BytesIO(file.content), allow_pickle=False) as arrays:
            pixels, labels = arrays["images"], arrays["labels"]
    except (ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
        raise InputError(f"{file.place}: corrupt or truncated ({error}).") from error
    return Images(
        name="scikit-learn's digits",
        classes=tuple(map(str, range(10))),
        pixels=np.round(pixels[..., None] * (255 / WHITE)).astype(np.uint8),
        labels=labels.astype(np.int64),
        is_test=np.zeros(len(labels), dtype=bool),
    )
