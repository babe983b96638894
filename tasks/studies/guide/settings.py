"""The guide study's settings. docs/guide.md describes each."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Literal

from ...core.settings import (
    Count,
    DataSettings,
    Limits,
    Natural,
    Positive,
    ScoreSettings,
    Several,
    Share,
    Switch,
    Text,
    TrainSettings,
    method_of,
)
from ...datasets.settings import PictureInfo, SplitSettings

PLAIN, TWIN = "Plain", "Twin"
CURES = ("Attention", "Gradient", "Swap")
MASKED = "masked"  # the table of the training pictures that have masks


@dataclass(frozen=True, kw_only=True)
class Data(SplitSettings):
    SWEPT: ClassVar[tuple[str, ...]] = ("seed", "masks", "bias", "train")

    format: Literal["folder", "pets", "waterbirds"] = "folder"
    model: Text  # a name on the hub, or a folder in inputs/
    weights: Literal["pretrained", "random"] = "pretrained"
    image_size: Annotated[int, Limits(ge=16, le=1024)] | None = None  # by default the model's own
    masks: Count | None = None  # the most that training and validation may use together
    objects: Several[Natural] | None = None  # the values that mark the evidence in a mask
    plant: Literal["none", "mark", "background"] = "none"  # a shortcut to add to the pictures
    bias: Annotated[float, Limits(ge=0, le=1)] = 1.0  # the share whose cue is their class's own
    validation_share: Share = 0.15


@dataclass(frozen=True, kw_only=True)
class Train(TrainSettings):
    SEARCHED: ClassVar[tuple[str, ...]] = ("lr", "weight")
    METHODS: ClassVar[tuple[str, ...]] = (PLAIN, *CURES, TWIN)
    BASE: ClassVar[str] = PLAIN
    SELECTED_ON: ClassVar[Literal["accuracy", "loss"]] = "loss"

    epochs: Annotated[int, Limits(ge=1, le=1_000_000)] = 6
    batch_size: Count = 16
    lr: Several[Positive] = (1e-4,)
    weight: Several[Positive] = (1.0,)  # of a cure's loss
    guided: Annotated[float, Limits(gt=0, le=1)] = 0.5  # masked pictures in a step, for each other
    flip: Switch = True

    def __post_init__(self) -> None:
        self.check_variants([*self.METHODS, *self.with_own([PLAIN, *CURES])])

    def searched_by(self, variant: str) -> tuple[str, ...]:
        return self.SEARCHED if method_of(self.base_of(variant)) in CURES else ("lr",)

    def variant_on(self, variant: str, data: DataSettings, info: "Info") -> str:
        """Where nothing was planted, the twin is plain fine-tuning."""
        return PLAIN if variant == TWIN and info.plant == "none" else variant


@dataclass(frozen=True, kw_only=True)
class Score(ScoreSettings):
    LEADING: ClassVar[tuple[str, ...]] = ("worst_group", "shortcut")


@dataclass(frozen=True, kw_only=True)
class Info(PictureInfo):
    DESCRIPTIVE: ClassVar[tuple[str, ...]] = ("notes", "subgroups", "revision")

    config: Mapping[str, Any]  # the network's config.json, for these classes and this size
    size: int
    mean: Sequence[float]
    std: Sequence[float]
    plant: str
    masks: Mapping[str, int]  # how many of the training and of the validation pictures have one
    revision: str | None = None  # of the weights
    subgroups: Sequence[str] = ()  # of the test set, each within a class
