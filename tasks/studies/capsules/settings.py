"""The capsules study's settings. docs/capsules.md describes each."""

from dataclasses import dataclass
from typing import Annotated, ClassVar

from ...core.settings import (
    Count,
    Limits,
    SettingError,
    TrainSettings,
    Width,
    method_of,
)
from ...datasets.settings import Format, PictureInfo, SplitSettings

VARIANTS = ("CapsNet", "AA-Caps", "CapsNet-flat", "CNN")
FIELD, STRIDE = 17, 2  # pixels that a place sees, and between places
LEAST_SIDE = FIELD + 2 * STRIDE  # AA-Caps needs 3×3 places
TOO_SMALL = f"too small for the stem, which needs at least {LEAST_SIDE}×{LEAST_SIDE} pixels"

Side = Annotated[int, Limits(ge=1, le=96)]


@dataclass(frozen=True, kw_only=True)
class Data(SplitSettings):
    SWEPT: ClassVar[tuple[str, ...]] = ("seed", "train", "fragments")

    format: Format | None = None  # by default, the names of its files tell
    image_size: Side | None = None  # by default their own, or 32 for a folder
    crop: Side | None = None  # the middle that the model sees, after any shift
    canvas: Side | None = None  # lay each image at a random place on this, among clutter
    fragments: Annotated[int, Limits(ge=0, le=100)] = 6

    def __post_init__(self) -> None:
        seen = next((x for x in ("crop", "canvas", "image_size") if getattr(self, x)), None)
        if seen and getattr(self, seen) < LEAST_SIDE:
            raise SettingError((seen,), f"is {TOO_SMALL}.")
        if self.crop and self.canvas:
            raise SettingError(("crop",), "it could cut off the evidence on a canvas. Choose one.")


@dataclass(frozen=True, kw_only=True)
class Train(TrainSettings):
    METHODS: ClassVar[tuple[str, ...]] = tuple(map(method_of, VARIANTS))
    BASE: ClassVar[str] = "AA-Caps"

    batch_size: Count = 128
    channels: Width = 256  # of the stem's first convolution
    types: Annotated[int, Limits(ge=1, le=256)] = 32  # of primary capsule
    passes: Annotated[int, Limits(ge=1, le=10)] = 3  # of routing
    shift: Annotated[int, Limits(ge=0, le=32)] = 2  # pixels, at most

    def __post_init__(self) -> None:
        self.check_variants([*VARIANTS, *self.with_own(VARIANTS)])


@dataclass(frozen=True, kw_only=True)
class Info(PictureInfo):
    picture: tuple[int, int, int]  # height, width and channels
