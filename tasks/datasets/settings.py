"""The data settings that several studies have, and what such data tells their other parts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Annotated, Any, ClassVar, Literal

from ..core.settings import (
    INPUTS,
    Count,
    DataInfo,
    DataSettings,
    Limits,
    SettingError,
    Share,
    Switch,
    Text,
)

STEM_STRIDES = (2, 4, 8, 16, 32)
Format = Literal[
    "points",
    "digits",
    "mnist",
    "fashion-mnist",
    "svhn",
    "smallnorb",
    "cifar10",
    "cifar100",
    "folder",
]

POINTS_FILE = "distribution.json"
DIGITS_FILE = "digits.npz"
RECIPE_FILE = "recipe.json"
BACKBONE = "backbone"  # the table that holds its weights, for fine-tuning


@dataclass(frozen=True, kw_only=True)
class SplitSettings(DataSettings):
    train: Count | None = None  # the most examples of each split
    validation: Count | None = None
    test: Count | None = None
    validation_share: Share = 0.1
    test_share: Share = 0.25  # where the data has one split only


@dataclass(frozen=True, kw_only=True)
class PictureSettings(SplitSettings):
    SWEPT: ClassVar[tuple[str, ...]] = ("seed", "train", "image_size", "stride")

    backbone: Text | None = None  # with none, the model trains its own convolutions
    weights: Text = "hub"  # or "random", or a file
    image_size: Annotated[int, Limits(ge=16, le=512)] = 224
    stride: Count | None = None  # pixels to a cell; by default the backbone's last, or else 8
    blocks: Count | None = None  # how many of a ViT's to run; by default all

    def __post_init__(self) -> None:
        check_weights(self.weights)
        stride = self.stem_stride
        if stride and (stride not in STEM_STRIDES or self.image_size % stride):
            rule = f"one of {[*STEM_STRIDES]} that divides image_size"
            raise SettingError(("stride",), f"without a backbone, it must be {rule}.")

    @property
    def stem_stride(self) -> int | None:
        return None if self.backbone else self.stride or 8


@dataclass(frozen=True, kw_only=True)
class TunableSettings(PictureSettings):
    fine_tune: Switch = False  # keep the pixels and the backbone's weights as well

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.fine_tune and not self.backbone:
            raise SettingError(("fine_tune",), "there is no backbone to fine-tune.")


@dataclass(frozen=True, kw_only=True)
class GridInfo(DataInfo):
    grid: tuple[int, int]  # rows and columns


@dataclass(frozen=True, kw_only=True)
class FeatureInfo(GridInfo):
    stem_stride: int | None  # of the model's own convolutions, if the shards hold pixels
    mean: Sequence[float]  # of each channel, in training
    std: float


@dataclass(frozen=True, kw_only=True)
class TunableInfo(FeatureInfo):
    backbone: Mapping[str, Any] | None = None  # enough to build it again, if it is to be fine-tuned


@dataclass(frozen=True, kw_only=True)
class PictureInfo(GridInfo):
    """Of labelled pictures, whose test rows each have a `picture` to show."""

    name: str
    extent_xywh: Sequence[float]  # of the grid, in shares of the picture
    centre_prior: Sequence[float]  # the mean evidence in training


def check_weights(weights: str) -> None:
    if weights not in ("hub", "random"):
        check_input_file("weights", weights, "should be hub, random or a file, and ")


def check_input_file(setting: str, file: str, preface: str = "") -> None:
    path = PurePosixPath(file)
    if path.parts[:1] != (INPUTS,) or ".." in path.parts:
        cause = f"DVC sees edits only in {INPUTS}/. Save and name it as {INPUTS}/{path.name}."
        raise SettingError((setting,), f"{preface}{cause}")
