"""The change study's settings. docs/change.md describes each."""

import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Annotated, ClassVar, Literal

from ...core.errors import InputError
from ...core.settings import (
    Count,
    DataSettings,
    Limits,
    NonNegative,
    Positive,
    ScoreSettings,
    SettingError,
    Several,
    Switch,
    Text,
    TrainSettings,
    Width,
)
from ...datasets.settings import TunableInfo, TunableSettings

BOTTLENECKS = ("TAB", "TAB-self", "TAB-heads", "TAB-skip", "TAB-ungated")
# Each variant that has the attention loss, and the same model without it.
WITHOUT_THE_LOSS = {x: f"{x}-unsupervised" for x in BOTTLENECKS} | {"MHSA-supervised": "MHSA"}
SUPERVISED, UNSUPERVISED = tuple(WITHOUT_THE_LOSS), tuple(WITHOUT_THE_LOSS.values())
VARIANTS = (*SUPERVISED, *UNSUPERVISED)
CLEVR_BOXES = "change_captions_with_bbox.json"
MOST_DRAWN = 500_000


@dataclass(frozen=True, kw_only=True)
class Data(TunableSettings):
    format: Literal["pairs", "drawn", "coco", "clevr-change", "spot-the-diff"] = "pairs"
    min_count: Count = 1  # a rarer word is unknown
    paintings: Annotated[int, Limits(ge=1, le=32)] = 1  # of each training photograph of COCO

    def __post_init__(self) -> None:
        super().__post_init__()
        for split in ("train", "validation", "test") if self.format == "drawn" else ():
            if not 0 < (getattr(self, split) or 0) <= MOST_DRAWN:
                raise SettingError((split,), f"give the scenes to draw, up to {MOST_DRAWN:,}.")


@dataclass(frozen=True, kw_only=True)
class Train(TrainSettings):
    SEARCHED: ClassVar[tuple[str, ...]] = ("lr", "attention_weight")
    METHODS: ClassVar[tuple[str, ...]] = ("TAB", "MHSA")
    BASE: ClassVar[str] = "TAB"
    SELECTED_ON: ClassVar[Literal["accuracy", "loss"]] = "loss"

    epochs: Annotated[int, Limits(ge=1, le=1_000_000)] = 10
    batch_size: Count = 32
    adaptation: Annotated[float, Limits(ge=0, lt=1)] = 0.1  # the contrastive stage's share
    frozen: Annotated[float, Limits(ge=0, lt=1)] = 0.5  # the share before any fine-tuning
    fine_tune_factor: Positive = 0.1  # on the learning rate
    attention_weight: Several[NonNegative] = (1.0,)
    attention_loss: Literal["cross-entropy", "cosine"] = "cross-entropy"
    attention_target: Literal["evidence", "best-patch"] = "evidence"
    flip: Switch = False  # mirror every other batch, at random
    width: Width = 64
    heads: Count = 4
    single_blocks: Annotated[int, Limits(ge=0, le=24)] = 1
    decoder_layers: Annotated[int, Limits(ge=1, le=24)] = 1

    def __post_init__(self) -> None:
        self.check_variants([*VARIANTS, *self.with_own(VARIANTS)])
        if self.width % 4 or self.width % self.heads:
            raise SettingError(("width",), f"must divide by 4, and by the {self.heads} heads.")

    def searched_by(self, variant: str) -> tuple[str, ...]:
        return ("lr",) if self.base_of(variant) in UNSUPERVISED else self.SEARCHED

    def variant_on(self, variant: str, data: DataSettings, info: "Info") -> str:
        if variant not in SUPERVISED or info.boxed_pairs["train"]:
            return variant
        if isinstance(data, Data) and data.format == "clevr-change":
            cause = f"{variant} learns from boxes, and no training pair has one"
            remedy = f"Put {CLEVR_BOXES} in {data.path}, or ask for {WITHOUT_THE_LOSS[variant]}."
            raise SettingError(("variants",), f"{cause}. {remedy}")
        return WITHOUT_THE_LOSS[variant]


@dataclass(frozen=True, kw_only=True)
class Score(ScoreSettings):
    meteor: Switch = False  # it needs Java
    bertscore: Text | None = None  # the name of its model

    def check_installed(self) -> None:
        if self.meteor and not shutil.which("java"):
            raise InputError("score.meteor needs Java, and there is no `java` on PATH.")
        if self.bertscore and not find_spec("bert_score"):
            raise InputError("score.bertscore needs an extra: pip install 'sdc-bench[bertscore]'")


@dataclass(frozen=True, kw_only=True)
class Info(TunableInfo):
    """`classes` are the words."""

    DESCRIPTIVE: ClassVar[tuple[str, ...]] = ("notes", "backbone")  # its weights' table decides

    vocabulary: int  # how many of the words a model knows
    max_words: int
    kinds: Sequence[str]  # of change
    kind_phrases: Mapping[str, int]
    objects: Sequence[str]
    boxed_pairs: Mapping[str, int]  # in each split
