"""Write a row for each image.

picture    [height, width, channels]   what the model sees, when nothing is shifted
uncut      [...]                       in training, the picture before its crop
label      []
evidence   [places]                    all 0 without clutter
turn       []                          decides its shift
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from PIL import Image

from ....datasets.images import Images
from ....datasets.read import read_dataset
from ....datasets.split import divide_by_class
from ....errors import InputError
from ....settings import SettingError
from ....shard.job import ShardJob
from ....shard.reader import Columns
from ..settings import FIELD, LEAST_SIDE, STRIDE, TOO_SMALL, Data
from .clutter import clutter, place_centres

CHUNK = 1024  # images at a time


def write_shards(settings: Data, job: ShardJob) -> dict[str, Any]:
    images = read_dataset(job.path, settings.format, settings.image_size)
    if not isinstance(images, Images):
        raise InputError(f"{job.path}: holds points, and capsules need images.")
    splits, notes = divide_by_class(images, settings)
    size = _seen_size(images, settings)
    grid = [len(place_centres(side)) for side in size]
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
                "turn": indices,
            }
            if split == "train":
                centre[:] += evidence.sum(0)
                columns |= {"uncut": pixels} if settings.crop else {}
            job.display.progress(f"{split} images", start + len(indices), len(splits[split]))
            yield columns

    for split in splits:
        job.writer.write_split(split, chunks(split))
    return {
        "name": images.name,
        "classes": images.classes,
        "picture": [*size, images.pixels.shape[3]],
        "grid": grid,
        "extent_xywh": [
            *((FIELD - STRIDE) / 2 / side for side in size[::-1]),
            *(STRIDE * np.divide(grid, size)[::-1]).tolist(),
        ],
        "centre_prior": (centre / (centre.sum() or 1)).tolist(),
        "notes": notes,
    }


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
