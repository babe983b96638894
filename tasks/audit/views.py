"""What the model is shown: a whole picture, a corner or a mosaic, by its own resize and crop."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional

from ..core.errors import InputError
from ..datasets.evidence import evidence_from_mask
from ..datasets.marked_pictures import MarkedPictures
from .model import Transform

CORNER = 0.6  # of each side
KEPT_BYTES = 2**28


class View(NamedTuple):
    pixels: Tensor  # [channels, height, width], as the model takes them
    evidence: np.ndarray  # [height, width], of shares


@dataclass(frozen=True)
class Framing:
    """Pictures in uint8 go through the transform. Those in floats are inputs already."""

    transform: Transform | None
    first: np.ndarray  # a picture, [height, width, channels]

    def pixels(self, picture: np.ndarray) -> Tensor:
        if picture.dtype != np.uint8:
            return _stretch(picture, self.first.shape[:2])
        if self.transform is None:
            raise InputError(
                "model: its preprocessing is unknown. Give `transform=`, from a PIL image to a "
                "tensor, or give the pictures as the tensors that it takes."
            )
        return torch.as_tensor(self.transform(Image.fromarray(picture))).float()

    def evidence(self, mask: np.ndarray) -> np.ndarray:
        """The mask takes the picture's own way through the transform, so it follows any crop."""
        shares = (self._grey(mask) - self._blank(mask.shape)) / self._white
        return shares.clip(0, 1).round(decimals=3).numpy()

    def colours(self, pixels: Tensor) -> np.ndarray:
        """Undo the normalisation of an input, to give [height, width, 3] in uint8 for a page."""
        if self.first.dtype == np.uint8:
            black, white = self._ends
        else:  # its normalisation is unknown
            black, white = pixels.min(), pixels.max()
        levels = ((pixels - black) / (white - black).where(white != black, 1)).clip(0, 1)
        levels = levels if len(levels) == 3 else levels.mean(0).expand(3, -1, -1)
        return (255 * levels).round().byte().permute(1, 2, 0).numpy()

    @cached_property
    def _ends(self) -> list[Tensor]:
        """Give what black and white become in each channel, at the middle of the input."""
        blanks = (self.pixels(np.full_like(self.first, x)) for x in (0, 255))
        return [x[:, x.size(1) // 2, x.size(2) // 2, None, None] for x in blanks]

    @cached_property
    def _blank(self) -> Callable[[tuple[int, ...]], Tensor]:
        return lru_cache(64)(lambda shape: self._grey(np.zeros(shape)))

    @cached_property
    def _white(self) -> Tensor:
        white, black = (self._grey(np.full(self.first.shape[:2], x)) for x in (1, 0))
        return (white - black).flatten()[(white - black).abs().argmax()]

    def _grey(self, shares: np.ndarray) -> Tensor:
        is_input = self.first.dtype != np.uint8
        levels = (shares if is_input else np.rint(255 * shares)).astype(self.first.dtype)
        return self.pixels(np.stack([levels] * self.first.shape[-1], -1))[0]


@dataclass(frozen=True)
class Views:
    """An example's view is the same whenever it is asked for."""

    kind: str
    pictures: MarkedPictures
    framing: Framing
    others: np.ndarray | None = None  # [examples, 3], its neighbours in a mosaic
    in_whole_cells: bool = False  # whether a cell is evidence only if all of it is
    kept: dict[tuple[str, int], View] = field(default_factory=dict)  # by kind and example

    def shares(self, evidence: np.ndarray, grid: tuple[int, int]) -> np.ndarray:
        """A small forbidden mark would otherwise be taken out with the evidence round it."""
        shares = evidence_from_mask(evidence, grid)
        return np.floor(shares + 0.005) if self.in_whole_cells else shares

    def __getitem__(self, example: int) -> View:
        """An audit asks for each about ten times, and decoding it takes a third of a small pass."""
        if (view := self.kept.get(key := (self.kind, example))) is None:
            view = self._make(example)
            if (len(self.kept) + 1) * (view.pixels.nbytes + view.evidence.nbytes) <= KEPT_BYTES:
                self.kept[key] = view
        return view

    def _make(self, example: int) -> View:
        random = np.random.default_rng(example)
        if self.others is not None:
            picture, mask = self._mosaic(example, self.others[example], int(random.integers(4)))
        else:
            picture, mask = self.pictures.read(example)
        if self.kind == "corner":
            sides = (max(1, round(CORNER * x)) for x in mask.shape)
            window = tuple(slice(-x, None) if random.integers(2) else slice(x) for x in sides)
            picture, mask = picture[window], mask[window]
        view = View(self.framing.pixels(picture), self.framing.evidence(mask))
        if self.others is not None:  # resizing blurs the tile into its neighbours' cells
            view = view._replace(evidence=view.evidence.round())
        if view.pixels.shape != self._shape:
            shapes = f"{[*view.pixels.shape]}, and the first as {[*self._shape]}"
            raise InputError(f"{self.pictures.names[example]}: reaches the model as {shapes}.")
        return view

    @cached_property
    def _shape(self) -> torch.Size:
        return self.framing.pixels(self.framing.first).shape

    def _mosaic(self, own: int, others: np.ndarray, place: int) -> tuple[np.ndarray, np.ndarray]:
        order, size = np.insert(others, place, own), self._shape[1:]
        tiles = torch.stack([_stretch(self.pictures.read(x)[0], size) for x in order])
        picture = tiles.unflatten(0, (2, 2)).permute(0, 3, 1, 4, 2).flatten(2, 3).flatten(0, 1)
        return picture.numpy(), np.kron((order == own).reshape(2, 2), np.ones(size, np.float32))


def choose_others(kinds: Sequence[np.ndarray], place: str) -> np.ndarray:
    """Three for each example, which differ from it in each of `kinds`: its label, its top class."""
    if not kinds:
        raise InputError(f"{place}: a mosaic needs labels, or a model that classifies.")
    random, chosen = np.random.default_rng(0), []
    for example in range(len(kinds[0])):
        unlike = np.flatnonzero(np.all([x != x[example] for x in kinds], 0))
        if not len(unlike):
            cause = "too few of its pictures differ, both in label and in the model's top class"
            raise InputError(f"{place}: a mosaic needs pictures of other classes, and {cause}.")
        chosen.append(random.choice(unlike, 3, replace=len(unlike) < 3))
    return np.array(chosen)


def _stretch(picture: np.ndarray, size_hw: Sequence[int]) -> Tensor:
    """[height, width, channels] -> [channels, height, width], of the same type."""
    pixels = torch.tensor(picture).permute(2, 0, 1)[None]
    return functional.interpolate(pixels, [*size_hw], mode="bilinear", antialias=True)[0]
