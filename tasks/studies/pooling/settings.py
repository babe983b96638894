"""The pooling study's settings. docs/pooling.md describes each."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Literal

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
from ...datasets.settings import FeatureInfo, PictureInfo, PictureSettings

PLAIN = {"Attention": "Average", "Att-NetBoW": "NetBoW", "Att-NetVLAD": "NetVLAD"}
VARIANTS = tuple(name for pair in PLAIN.items() for name in reversed(pair))
BACKBONE = "backbone"  # the table that holds its weights, for fine-tuning

Words = Annotated[int, Limits(ge=2, le=16384)]


@dataclass(frozen=True, kw_only=True)
class Data(PictureSettings):
    format: Literal["folder", "cub", "cars", "aircraft", "indoor"] = "folder"
    classes: Several[Text] | None = None  # the only ones to use
    crop: Literal["none", "box"] = "none"
    flip: Switch = True  # keep a mirrored copy of each training picture's features
    fine_tune: Switch = False  # keep the pixels and the backbone's weights as well

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.fine_tune and not self.backbone:
            raise SettingError(("fine_tune",), "there is no backbone to fine-tune.")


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
class Info(FeatureInfo, PictureInfo):
    parts: Sequence[str]
    backbone: Mapping[str, Any] | None  # enough to build it again, if it is to be fine-tuned
