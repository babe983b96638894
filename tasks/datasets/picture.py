"""One image file, as cameras and editors save it, to RGB pixels of one size."""

import io
import threading
import warnings
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from importlib.resources.abc import Traversable
from typing import IO, NamedTuple

import numpy as np
from PIL import ExifTags, Image, ImageOps

from ..core.errors import InputError
from ..core.files import read_limited

MAX_PIXELS = 100_000_000
MAX_ZIPPED_BYTES = 2**30
ENOUGH_WH = (1024, 1024)  # for a corner of it to fill a large model's input
FORMATS = ("JPEG", "PNG", "TIFF", "BMP", "GIF", "WEBP", "PPM", "AVIF", "JPEG2000")
SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".tif", ".tiff", ".bmp", ".gif", ".webp"),
    *(".ppm", ".pgm", ".pbm", ".avif", ".jp2"),
    *(".heic", ".heif", ".dng", ".cr2", ".nef", ".dcm", ".svg"),  # refused by name, not passed over
)
Window = Callable[
    [int, int], tuple[int, int, int, int]
]  # width, height -> left, top, right, bottom
_TOO_LARGE = f"has more pixels than the limit of {MAX_PIXELS:,}."
_ZIP_LOCK = threading.Lock()


class Shape(NamedTuple):
    size_wh: tuple[int, int]  # upright
    turned: bool  # whether it is stored on its side
    tagged: bool  # whether it is stored in any way but upright


@dataclass(frozen=True)
class Held:
    """A picture that the user holds in memory: open, or as the bytes of its file."""

    content: Image.Image | bytes
    place: str

    def __str__(self) -> str:
        return self.place


Picture = Traversable | Held


def read_shape(path: Picture) -> Shape | None:
    """From the header alone. None if it cannot be read, an error only once it is needed."""
    with suppress(InputError), open_picture(path) as image:
        # Pillow would decode a whole PNG to look for a tag after its pixels.
        has_tags = image.format != "PNG" or "exif" in image.info
        way = image.getexif().get(ExifTags.Base.Orientation) if has_tags else None
        turned, tagged = way in (5, 6, 7, 8), way in (2, 3, 4, 5, 6, 7, 8)
        swap = turned and image.format != "TIFF"  # whose size is upright already
        return Shape((image.height, image.width) if swap else image.size, turned, tagged)
    return None


@contextmanager
def open_picture(path: Picture, in_threads: bool = False) -> Iterator[Image.Image]:
    """Whatever goes wrong in decoding it is an error that names the file."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # of odd metadata, and of sizes that are checked here
            with _opened(path, in_threads) as image:
                if image.width * image.height > MAX_PIXELS:
                    raise InputError(f"{path}: {_TOO_LARGE}")
                yield image
    except Image.DecompressionBombError as error:
        raise InputError(f"{path}: {_TOO_LARGE}") from error
    except Image.UnidentifiedImageError as error:
        raise InputError(f"{path}: damaged, or not one of {', '.join(FORMATS)}.") from error
    except (OSError, ValueError, SyntaxError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{path}: cannot be read as an image ({error}).") from error


@contextmanager
def _opened(path: Picture, in_threads: bool) -> Iterator[Image.Image]:
    if not isinstance(path, Held):
        # Given a path, Pillow would map a plain TIFF into memory, and garble a turned one.
        file = _open_alone(path) if in_threads else path.open("rb")
    elif isinstance(path.content, bytes):
        file = io.BytesIO(path.content)
    else:
        yield path.content
        return
    with file, Image.open(file, formats=FORMATS) as image:
        yield image


def _open_alone(path: Traversable) -> IO[bytes]:
    if not isinstance(path, zipfile.Path):
        return path.open("rb")
    with _ZIP_LOCK:  # in Python 3.12.1 and 3.13.0, threads move each other's place in an archive
        return io.BytesIO(read_limited(path, MAX_ZIPPED_BYTES))


def read_picture(
    path: Picture, size: int | None, annotated_wh: tuple[int, int] | None = None
) -> np.ndarray:
    """Upright, on white where it is transparent, in uint8, and stretched to any `size`.

    With `annotated_wh` it must have that shape, at any scale, either upright or as it is stored.
    """
    return read_with_size(path, size, annotated_wh)[0]


def read_with_size(
    path: Picture,
    size: int | None,
    annotated_wh: tuple[int, int] | None = None,
    window: Window | None = None,
) -> tuple[np.ndarray, tuple[int, int]]:
    """Also its own width and height, upright. `window` cuts it before it is stretched."""
    with open_picture(path, in_threads=True) as image:
        sides = sorted(image.size)
        is_users = isinstance(path, Held) and image is path.content
        if not (window or is_users):  # a JPEG then decodes at a smaller scale
            image.draft(None, (4 * size, 4 * size) if size else ENOUGH_WH)
        upright = ImageOps.exif_transpose(image)
        if annotated_wh:
            upright = _as_annotated((upright, image), annotated_wh, path)
        shown = _as_rgb(upright.crop(window(*upright.size)) if window else upright, path)
        pixels = np.asarray(shown.resize((size, size), Image.Resampling.BICUBIC) if size else shown)
    width, height = sides if upright.width < upright.height else sides[::-1]
    return pixels, (width, height)


def _as_annotated(
    views: tuple[Image.Image, ...], size_wh: tuple[int, int], path: Picture
) -> Image.Image:
    width, height = size_wh
    for view in views:
        rounding = max(view.size) + max(size_wh)  # a pixel of either
        if abs(view.width * height - view.height * width) <= rounding:
            return view.copy()
    raise InputError(f"{path}: its shape is not that of its annotations, {width}×{height}.")


def _as_rgb(image: Image.Image, path: Picture) -> Image.Image:
    if image.mode.startswith(("I", "F")):  # Pillow would clip these at 255
        values, white = np.asarray(image), 1 if image.mode == "F" else 2**16 - 1
        if not 0 <= values.min() <= values.max() <= white:
            raise InputError(f"{path}: has values outside 0 to {white}. Save it with 8 or 16 bits.")
        image = Image.fromarray(np.round(values * np.float32(255 / white)).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")
