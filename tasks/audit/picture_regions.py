"""Windows on pictures: how they are compared by colour, placed on the original, and pasted."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from PIL import Image
from scipy.cluster.hierarchy import fcluster, linkage
from torch import Tensor
from torch.nn import functional

from ..datasets.drawing import as_jpeg
from .layout import Layout
from .pictures import PictureBatch
from .regions import Paste, Region, Regions, Window
from .views import Views

CELLS = 28  # along the longer side, whatever the model's own grid is
LEVELS = 4  # of each colour, in a histogram
ALIKE = (
    1.0  # the largest distance within a group, where histograms with no colour in common have √2
)
SIDE = 160  # pixels, of a picture that is kept for the page


class PictureRegions(Regions):
    least_side = 3

    def __init__(
        self,
        whole: Views,
        batches: Callable[[Views, Sequence[int], Layout], Iterator[PictureBatch]],
    ) -> None:
        _, height, width = whole[0].pixels.shape
        rows, columns = (
            min(x, max(1, round(CELLS * x / max(height, width)))) for x in (height, width)
        )
        self._views, self._layout = whole, Layout((rows, columns), (height, width))
        self.grid, self._batches = self._layout.grid, batches
        self._alone = lru_cache(64)(lambda example: next(self.batches([example])))

    def batches(self, examples: Sequence[int]) -> Iterator[PictureBatch]:
        return self._batches(self._views, examples, self._layout)

    def group(self, found: Mapping[int, Region]) -> list[int]:
        if len(found) < 2:
            return [0] * len(found)
        histograms = [self._histogram(example, x) for example, x in found.items()]
        return fcluster(linkage(np.sqrt(histograms), "average"), ALIKE, "distance").tolist()

    def describe(self, example: int, window: Window, is_shown: bool) -> dict[str, Any]:
        """The model sees a crop of the picture, so the box is traced back to the whole of it."""
        picture, _ = self._views.pictures.read(example)
        inside = self._on_pixels(window.mask(self._layout.grid)).numpy()
        places = (np.indices(picture.shape[:2]) + 0.5) / np.array(picture.shape[:2])[:, None, None]
        down, across = (self._views.framing.evidence(x)[inside] for x in places)
        (top, bottom), (left, right) = ((float(x.min()), float(x.max())) for x in (down, across))
        box = {"x": left, "y": top, "width": right - left, "height": bottom - top}
        if not is_shown:
            return box
        if picture.dtype != np.uint8:
            picture = self._views.framing.colours(self._alone(example).pixels[0])
        (small := Image.fromarray(picture)).thumbnail((2 * SIDE, 2 * SIDE))
        return box | {"picture": as_jpeg(small)}

    def pasted(self, pastes: Sequence[Paste]) -> Iterator[PictureBatch]:
        edited = iter([self._paste(x) for x in pastes])
        for batch in self.batches([x.receiver for x in pastes]):
            yield replace(batch, pixels=torch.cat([next(edited) for _ in batch.examples]))

    def _paste(self, paste: Paste) -> Tensor:
        receiver, finder = self._alone(paste.receiver), self._alone(paste.found_in)
        if paste.cleared:
            receiver = receiver.without(self._outside_evidence(receiver, paste.cleared))
        cells = self._outside_evidence(finder, paste.window)
        if paste.source is None:
            return receiver.without(cells).pixels
        covered = self._on_pixels(cells.view(self._layout.grid))
        return torch.where(covered, self._alone(paste.source).pixels, receiver.pixels)

    def _outside_evidence(self, batch: PictureBatch, window: Window) -> Tensor:
        return window.mask(self._layout.grid).flatten() & (batch.evidence == 0)

    def _on_pixels(self, cells: Tensor) -> Tensor:
        size = self._layout.extent_hw
        return (
            functional.interpolate(cells[None, None].float(), size, mode="nearest-exact")[0, 0] > 0
        )

    def _histogram(self, example: int, region: Region) -> np.ndarray:
        """Count the colours of the window's pixels that are no evidence."""
        batch = self._alone(example)
        cells = self._outside_evidence(batch, region.window).view(self._layout.grid)
        colours = self._views.framing.colours(batch.pixels[0])[self._on_pixels(cells).numpy()]
        counts = np.bincount(colours // (256 // LEVELS) @ LEVELS ** np.arange(3), None, LEVELS**3)
        return counts / max(1, counts.sum())
