"""A region is a window on a picture, or a word. A task says how to compare and move its own."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor

from .batch import Batch
from .records import Record


@dataclass(frozen=True)
class Window(Record):
    """A window is a block of cells on a grid."""

    top: int
    left: int
    rows: int
    columns: int

    @property
    def size(self) -> tuple[int, int]:
        return self.rows, self.columns

    def narrowed(self, axis: int, share: float, least: int) -> list[Self]:
        """Give smaller windows at each end of that axis, and in the middle. They overlap."""
        side = max(least, round(share * self.size[axis]))
        room = self.size[axis] - side
        offsets = sorted({0, room // 2, room}) if room > 0 else []
        if axis == 0:
            return [replace(self, top=self.top + x, rows=side) for x in offsets]
        return [replace(self, left=self.left + x, columns=side) for x in offsets]

    @property
    def slices(self) -> tuple[slice, slice]:
        return slice(self.top, self.top + self.rows), slice(self.left, self.left + self.columns)

    def mask(self, grid: tuple[int, int]) -> Tensor:
        mask = torch.zeros(grid, dtype=torch.bool)
        mask[self.slices] = True
        return mask


@dataclass(frozen=True)
class Region(Record):
    window: Window
    cost: float  # the fall in the answer's logit without it


class Paste(NamedTuple):
    receiver: int
    cleared: Window | None  # its own suspect, which would argue for its own class
    source: int | None  # the example whose window is pasted; with none, that place is left blank
    window: Window
    found_in: int  # the example in which that window was found. In a control, the source is another


class Regions(ABC):
    grid: tuple[int, int] | None = None  # of the cells that windows are made of; none for a text
    least_side: int = 1  # of a window, in cells

    @abstractmethod
    def batches(self, examples: Sequence[int]) -> Iterator[Batch]:
        """Give batches whose segments are those cells."""

    @abstractmethod
    def group(self, found: Mapping[int, Region]) -> Sequence[Hashable]:
        """Give each example's region a label, which those that look alike share."""

    @abstractmethod
    def describe(self, example: int, window: Window, is_shown: bool) -> dict[str, Any]:
        """Give the window's columns in suspects.parquet, with what a page needs if it is shown."""

    @abstractmethod
    def pasted(self, pastes: Sequence[Paste]) -> Iterator[Batch]:
        """Give the edited examples, in that order."""
