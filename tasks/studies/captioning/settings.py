"""The captioning study's settings. docs/captioning.md describes each."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, ClassVar, Literal

from ...core.settings import (
    Count,
    Limits,
    NonNegative,
    ScoreSettings,
    Several,
    Switch,
    Text,
    TrainSettings,
    Width,
    method_of,
)
from ...datasets.settings import FeatureInfo, PictureSettings, check_input_file

METHODS = ("SM", "ER", "SpMax", "SSM", "Ent15", "Uniform")
CLOSED = "-closed"  # the first state is learned, so all that the model sees passes the attention


@dataclass(frozen=True, kw_only=True)
class Data(PictureSettings):
    SWEPT: ClassVar[tuple[str, ...]] = (*PictureSettings.SWEPT, "min_count")

    backbone: Text | None = "resnet18.a1_in1k"
    annotations: Several[Text] = ("*.json",)  # patterns for the files' names
    words: Text | None = None  # a word table in place of the paper's
    min_count: Count = 5  # a rarer word is unknown

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.words:
            check_input_file("words", self.words)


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
        methods = [*METHODS, *self.own_methods()]
        self.check_variants([f"{method}{end}" for method in methods for end in ("", CLOSED)])

    def searched_by(self, variant: str) -> tuple[str, ...]:
        own = {"ER": self.SEARCHED, "Uniform": ("lr",)}  # flat attention's penalty is a constant
        return own.get(method_of(variant), ("lr", "coverage_weight"))


@dataclass(frozen=True, kw_only=True)
class Score(ScoreSettings):
    beam: Annotated[int, Limits(ge=1, le=32)] = 3  # 1 is greedy decoding
    max_words: Annotated[int, Limits(ge=1, le=100)] = 20


@dataclass(frozen=True, kw_only=True)
class Info(FeatureInfo):
    """`classes` are the words. A concept is a set of categories that some phrase may mean."""

    DESCRIPTIVE: ClassVar[tuple[str, ...]] = ("notes", "source_images")

    vocabulary: int  # how many of the words a model knows
    categories: Sequence[str]
    concepts: Sequence[Sequence[int]]
    phrases: Mapping[str, int]  # -> a concept, or -1
    source_images: int
    centre_prior: Sequence[float]  # the mean evidence of the training words
