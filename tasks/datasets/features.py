"""Pictures -> what the shards hold of them: a backbone's features, or else the pixels."""

import math
from typing import Any

import numpy as np
from PIL import Image

from ..core.files import check_room
from .settings import BACKBONE, PictureSettings
from .shard_writer import ShardJob, ShardWriter

SHOWN_SIDE = 160  # pixels
EMBEDDED = 64  # images at a time


class Features:
    def __init__(self, settings: PictureSettings, job: ShardJob, pictures: int) -> None:
        self.stem_stride, self.backbone = settings.stem_stride, None
        size = settings.image_size
        if settings.backbone:
            from .backbone import Backbone  # timm takes seconds to import

            name, weights = settings.backbone, settings.weights
            self.backbone = Backbone(name, weights, size, settings.stride, job, settings.blocks)
            self.grid = self.backbone.shape[0], self.backbone.shape[1]
        else:
            side = size // (self.stem_stride or 1)
            self.grid = side, side
        self._check_room(job, pictures, size)
        self.cells = 0
        self.values = self.squares = np.zeros(())

    def __call__(self, pixels: np.ndarray, training: bool) -> np.ndarray:
        """[..., size, size, 3] -> [..., rows, columns, channels]. Training sets the scale."""
        features = pixels
        if self.backbone:
            features = self.backbone(pixels.reshape(-1, *pixels.shape[-3:]))
            features = features.reshape(*pixels.shape[:-3], *self.backbone.shape)
        if training:
            cells = features.reshape(-1, features.shape[-1]).astype(float)
            self.cells += len(cells)
            self.values = self.values + np.einsum("nc->c", cells)
            self.squares = self.squares + np.einsum("nc,nc->c", cells, cells)
        return features

    def keep_backbone(self, writer: ShardWriter) -> dict[str, Any] | None:
        """Write its weights, for fine-tuning, and give the recipe that builds it again."""
        if not self.backbone:
            return None
        weights = np.frombuffer(self.backbone.dump_weights(), np.uint8)
        writer.write_table(BACKBONE, [{"safetensors": weights}])
        return self.backbone.recipe

    def _check_room(self, job: ShardJob, pictures: int, size: int) -> None:
        """For the shards, DVC's copy of them, and the features that are yet to be kept."""
        each, copies = 3 * size**2, 2 * pictures
        if self.backbone:
            each, kept = 2 * math.prod(self.backbone.shape), self.backbone.folder.glob("*/*.npy")
            copies += max(0, pictures - sum(1 for _ in kept))
        remedy = "Make room, or ask for fewer with data.train, or for a smaller data.image_size."
        check_room(job.workspace.root, each * copies, f"{pictures:,} pictures' shards", remedy)

    def describe(self) -> dict[str, Any]:
        mean = self.values / self.cells
        # One deviation for all: a channel that is nearly always off would be blown up by its own.
        variance = np.mean(self.squares / self.cells - mean**2)
        scale = {"mean": mean.tolist(), "std": float(np.sqrt(variance)) if variance > 0 else 1.0}
        return {"grid": self.grid, "stem_stride": self.stem_stride, **scale}


class Embeddings:
    """One vector for each image: the mean of a backbone's features, at `size` pixels a side."""

    def __init__(self, name: str, weights: str, size: int, job: ShardJob) -> None:
        from .backbone import Backbone

        self.backbone = Backbone(name, weights, size, None, job)
        self.size, self.display = size, job.display

    def __call__(self, images: np.ndarray, label: str) -> np.ndarray:
        """[images, height, width, 1 or 3] in uint8 -> [images, channels]."""
        vectors = np.empty((len(images), self.backbone.shape[-1]), np.float32)
        for start in range(0, len(images), EMBEDDED):
            part = np.stack([*map(self._resize, images[start : start + EMBEDDED])])
            vectors[start : start + len(part)] = self.backbone(part).mean((1, 2), np.float32)
            self.display.progress(label, start + len(part), len(images))
        return vectors

    def _resize(self, pixels: np.ndarray) -> np.ndarray:
        image = Image.fromarray(np.broadcast_to(pixels, (*pixels.shape[:2], 3)))
        return np.asarray(image.resize((self.size, self.size), Image.Resampling.BICUBIC))


def shrink(pixels: np.ndarray) -> np.ndarray:
    """A picture to show."""
    image = Image.fromarray(pixels)
    image.thumbnail((SHOWN_SIDE, SHOWN_SIDE))
    return np.asarray(image)
