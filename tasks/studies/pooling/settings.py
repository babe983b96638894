"""The pooling study's settings. docs/pooling.md describes each."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, ClassVar, Literal

from ...core.settings import (
    Count,
    Limits,
    NonNegative,
    Positive,
    SettingError,
    Several,
    Switch,
    Text,
    TrainSettings,
    Width,
    method_of,
)
from ...datasets.settings import PictureInfo, TunableInfo, TunableSettings

PLAIN = {"Attention": "Average", "Att-NetBoW": "NetBoW", "Att-NetVLAD": "NetVLAD"}
VARIANTS = tuple(name for pair in PLAIN.items() for name in reversed(pair))

Words = Annotated[int, Limits(ge=2, le=16384)]


@dataclass(frozen=True, kw_only=True)
class Data(TunableSettings):
    SWEPT: ClassVar[tuple[str, ...]] = (*TunableSettings.SWEPT, "tiles")

    format: Literal["folder", "cub", "cars", "aircraft", "indoor"] = "folder"
    classes: Several[Text] | None = None  # the only ones to use
    crop: Literal["none", "box"] = "none"
    flip: Switch = True  # keep a mirrored copy of each training picture's features
    tiles: Annotated[int, Limits(ge=1, le=8)] = 1  # along a side; all but one are clutter

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.tiles > 1 and self.crop == "box":
            raise SettingError(("tiles",), "a picture cut to its box leaves no clutter.")
        if self.image_size % self.tiles:
            raise SettingError(("tiles",), f"must divide the image_size of {self.image_size}.")


@dataclass(frozen=True, kw_only=True)
class Train(TrainSettings):
    METHODS: ClassVar[tuple[str, ...]] = tuple(map(method_of, VARIANTS))
    BASE: ClassVar[str] = "Att-NetVLAD"

    epochs: Annotated[int, Limits(ge=1, le=1_000_000)] = 20
    batch_size: Count = 32
    bow_words: Words = 4096
    vlad_words: Words = 64
    attention_weight: NonNegative = 0.4  # of the loss on the attention's class scores
    frozen: Annotated[float, Limits(ge=0, lt=1)] = 0.5  # the share before any fine-tuning
    fine_tune_factor: Positive = 0.1  # on the learning rate
    stem_width: Width = 64

    def __post_init__(self) -> None:
        self.check_variants([*VARIANTS, *self.with_own(VARIANTS)])


@dataclass(frozen=True, kw_only=True)
class Info(TunableInfo, PictureInfo):
    parts: Sequence[str]
