"""The data settings that several studies have: of splits, and of pictures seen as grids."""

from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Annotated, ClassVar

from ..settings import Count, DataSettings, Limits, SettingError, Share, Text
from ..workspace import INPUTS

STEM_STRIDES = (2, 4, 8, 16, 32)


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
        if self.weights not in ("hub", "random"):
            check_input_file("weights", self.weights, "should be hub, random or a file, and ")
        stride = self.stem_stride
        if stride and (stride not in STEM_STRIDES or self.image_size % stride):
            rule = f"one of {[*STEM_STRIDES]} that divides image_size"
            raise SettingError(("stride",), f"without a backbone, it must be {rule}.")

    @property
    def stem_stride(self) -> int | None:
        return None if self.backbone else self.stride or 8


def check_input_file(setting: str, file: str, preface: str = "") -> None:
    path = PurePosixPath(file)
    if path.parts[:1] != (INPUTS,) or ".." in path.parts:
        cause = f"DVC sees edits only in {INPUTS}/. Save and name it as {INPUTS}/{path.name}."
        raise SettingError((setting,), f"{preface}{cause}")
