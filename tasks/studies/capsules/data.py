"""Write a row for each image.

picture    [height, width, channels]   what the model sees, when nothing is shifted
uncut      [...]                       in training, the picture before its crop
label      []
evidence   [places]                    all 0 without clutter
IMAGE_ID   []                          decides its shift
"""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.random import Generator
from PIL import Image

from ...core.errors import InputError
from ...core.settings import SettingError
from ...datasets.images import Images
from ...datasets.read import read_dataset
from ...datasets.shard_writer import ShardJob
from ...datasets.shards import IMAGE_ID, Columns
from ...datasets.split import divide_by_class
from .settings import FIELD, LEAST_SIDE, STRIDE, TOO_SMALL, Data, Info

CHUNK = 1024  # images at a time
FRAGMENT = 6  # pixels


def write_shards(settings: Data, job: ShardJob) -> Info:
    images = read_dataset(job.path, settings.format, settings.image_size)
    if not isinstance(images, Images):
        raise InputError(f"{job.path}: holds points, and capsules need images.")
    splits, notes = divide_by_class(images, settings)
    size = _seen_size(images, settings)
    grid = len(place_centres(size[0])), len(place_centres(size[1]))
    centre = np.zeros(grid).ravel()

    def resized(index: int) -> np.ndarray:
        return _resize(images.pixels[index], settings.image_size)

    def example(index: int) -> tuple[np.ndarray, np.ndarray]:
        if not settings.canvas:
            return resized(index), np.zeros(len(centre))
        random, training = np.random.default_rng([settings.seed, index]), splits["train"]
        picks = (training[x] for x in random.integers(len(training), size=settings.fragments))
        return clutter(resized(index), [resized(x) for x in picks if x != index], size[0], random)

    def chunks(split: str) -> Iterator[Columns]:
        for start in range(0, len(splits[split]), CHUNK):
            indices = np.array(splits[split][start : start + CHUNK])
            pixels, evidence = map(np.array, zip(*map(example, indices), strict=True))
            top, left = np.subtract(pixels.shape[1:3], size) // 2
            columns = {
                "picture": pixels[:, top : top + size[0], left : left + size[1]],
                "label": images.labels[indices],
                "evidence": evidence.astype(np.uint8),
                IMAGE_ID: indices,
            }
            if split == "train":
                centre[:] += evidence.sum(0)
                columns |= {"uncut": pixels} if settings.crop else {}
            job.display.progress(f"{split} images", start + len(indices), len(splits[split]))
            yield columns

    for split in splits:
        job.writer.write_split(split, chunks(split))
    return Info(
        name=images.name,
        classes=images.classes,
        picture=(*size, images.pixels.shape[3]),
        grid=grid,
        extent_xywh=[
            *((FIELD - STRIDE) / 2 / side for side in size[::-1]),
            *(STRIDE * np.divide(grid, size)[::-1]).tolist(),
        ],
        centre_prior=(centre / (centre.sum() or 1)).tolist(),
        notes=notes,
    )


def _seen_size(images: Images, settings: Data) -> tuple[int, int]:
    height, width = (settings.image_size or side for side in images.pixels.shape[1:3])
    pictures = f"the pictures are {height}×{width} pixels"
    if settings.crop and settings.crop > min(height, width):
        raise SettingError(("crop",), f"{pictures}, which is less.")
    if settings.canvas and settings.canvas < max(height, width):
        raise SettingError(("canvas",), f"{pictures}, which is more.")
    if side := settings.crop or settings.canvas:
        return side, side
    if min(height, width) < LEAST_SIDE:
        raise SettingError(("image_size",), f"{pictures}: {TOO_SMALL}. Set this to enlarge them.")
    return height, width


def _resize(pixels: np.ndarray, side: int | None) -> np.ndarray:
    if side is None or pixels.shape[:2] == (side, side):
        return pixels
    image = Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
    return np.atleast_3d(np.asarray(image.resize((side, side), Image.Resampling.BILINEAR)))


def place_centres(side: int) -> np.ndarray:
    """The pixel at the middle of each place's receptive field, along one axis."""
    return np.arange(FIELD // 2, side - FIELD // 2, STRIDE)


def clutter(
    image: np.ndarray, others: Sequence[np.ndarray], side: int, random: Generator
) -> tuple[np.ndarray, np.ndarray]:
    """The canvas, and the evidence: the places whose centre is in the box around the ink."""
    canvas = np.zeros((side, side, image.shape[2]), np.uint8)
    for other in others:
        size = np.array(other.shape[:2])
        middle = np.maximum(
            size // 2 - FRAGMENT // 2 + random.integers(-size // 4, size // 4 + 1), 0
        )
        _paste(canvas, other[middle[0] :, middle[1] :][:FRAGMENT, :FRAGMENT], random)
    corner, ink = _paste(canvas, image, random), np.argwhere(image.any(-1))
    centres = place_centres(side)[:, None] - corner  # [places, 2], from the image's corner
    rows, columns = ((centres >= ink.min(0, initial=side)) & (centres <= ink.max(0, initial=-1))).T
    return canvas, np.outer(rows, columns).ravel()


def _paste(canvas: np.ndarray, piece: np.ndarray, random: Generator) -> np.ndarray:
    top, left = corner = random.integers(np.subtract(canvas.shape[:2], piece.shape[:2]) + 1)
    region = canvas[top : top + piece.shape[0], left : left + piece.shape[1]]
    np.maximum(region, piece, out=region)
    return corner
