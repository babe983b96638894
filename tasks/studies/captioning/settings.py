"""The captioning study's settings. docs/captioning.md describes each."""

from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Annotated, ClassVar, Literal

from ...errors import unknown
from ...plugins.registry import NAME
from ...settings import (
    Count,
    DataSettings,
    Limits,
    NonNegative,
    ScoreSettings,
    SettingError,
    Several,
    Share,
    Switch,
    Text,
    TrainSettings,
    method_of,
)
from ...workspace import INPUTS

METHODS = ("SM", "ER", "SpMax", "SSM", "Ent15", "Uniform")
CLOSED = "-closed"  # the first state is learned, so all that the model sees passes the attention
STEM_STRIDES = (2, 4, 8, 16, 32)

Width = Annotated[int, Limits(ge=1, le=4096)]


@dataclass(frozen=True, kw_only=True)
class Data(DataSettings):
    SWEPT: ClassVar[tuple[str, ...]] = ("seed", "train", "image_size", "stride", "min_count")

    annotations: Several[Text] = ("*.json",)  # patterns for the files' names
    words: Text | None = None  # a word table in place of the paper's
    backbone: Text | None = "resnet18.a1_in1k"  # with none, the model trains its own convolutions
    weights: Text = "hub"  # or "random", or a file
    image_size: Annotated[int, Limits(ge=16, le=512)] = 224
    stride: Count | None = None  # pixels to a cell; by default the backbone's last, or else 8
    train: Count | None = None  # the most images of each split
    validation: Count | None = None
    test: Count | None = None
    validation_share: Share = 0.1
    test_share: Share = 0.25  # where the data has one split only
    min_count: Count = 5  # a rarer word is unknown

    def __post_init__(self) -> None:
        own_weights = None if self.weights in ("hub", "random") else self.weights
        for name, file in (("words", self.words), ("weights", own_weights)):
            path = PurePosixPath(file or INPUTS)
            if path.parts[:1] != (INPUTS,) or ".." in path.parts:
                start = "should be hub, random or a file, and " if name == "weights" else ""
                cause = f"DVC sees edits only in {INPUTS}/. Save and name it as {INPUTS}/"
                raise SettingError((name,), f"{start}{cause}{path.name}.")
        stride = self.stem_stride
        if self.backbone is None and (stride not in STEM_STRIDES or self.image_size % stride):
            rule = f"one of {[*STEM_STRIDES]} that divides image_size"
            raise SettingError(("stride",), f"without a backbone, it must be {rule}.")

    @property
    def stem_stride(self) -> int:
        return self.stride or 8


@dataclass(frozen=True, kw_only=True)
class Train(TrainSettings):
    SEARCHED: ClassVar[tuple[str, ...]] = ("lr", "coverage_weight", "entropy_weight")
    METHODS: ClassVar[tuple[str, ...]] = METHODS
    SELECTED_ON: ClassVar[Literal["accuracy", "loss"]] = "loss"

    epochs: Annotated[int, Limits(ge=1, le=1_000_000)] = 10
    batch_size: Count = 32  # images, each with all its captions
    stream: Switch | None = True
    coverage_weight: Several[NonNegative] = (1.0,)  # λ
    entropy_weight: Several[NonNegative] = (0.003,)
    embedding_width: Width = 128
    state_width: Width = 128
    attention_width: Width = 64
    stem_width: Width = 64
    dropout: Annotated[float, Limits(ge=0, lt=1)] = 0.3
    normalise_context: Switch = True

    def __post_init__(self) -> None:
        methods = [*METHODS]
        if self.plugins:  # which names they register is settled when they are loaded
            methods += filter(NAME.fullmatch, map(method_of, self.variants))
        known = [f"{method}{suffix}" for method in methods for suffix in ("", CLOSED)]
        for index, variant in enumerate(self.variants):
            if variant not in known:
                raise SettingError(("variants", index), unknown("variant", variant, known))

    def searched_by(self, variant: str) -> tuple[str, ...]:
        return self.SEARCHED if method_of(variant) == "ER" else ("lr", "coverage_weight")


@dataclass(frozen=True, kw_only=True)
class Score(ScoreSettings):
    beam: Annotated[int, Limits(ge=1, le=32)] = 3  # 1 is greedy decoding
    max_words: Annotated[int, Limits(ge=1, le=100)] = 20
