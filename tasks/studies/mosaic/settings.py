"""The mosaic study's `data` and `train` settings. docs/settings.md describes each."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Annotated, ClassVar

from ...core.errors import unknown
from ...core.settings import (
    Count,
    DataInfo,
    DataSettings,
    Limits,
    Natural,
    NonNegative,
    SettingError,
    Several,
    Share,
    Switch,
    Text,
    TrainSettings,
)
from ...datasets.settings import Format, check_weights

METHODS = (
    *("SM", "ER", "SpMax", "SSM", "HA"),  # the paper's
    *("Ent15", "LVML", "Hybrid", "Gated", "Warm", "Contrast", "Uniform", "Oracle"),
)
MAX_SEGMENTS_PER_SPLIT = 100_000_000

MosaicCount = Annotated[int, Limits(ge=1, le=10_000_000)]
Sizes = tuple[Annotated[int, Limits(ge=1, le=8192)], ...]


@dataclass(frozen=True, kw_only=True)
class Data(DataSettings):
    SWEPT: ClassVar[tuple[str, ...]] = (
        *("segments", "noise", "image_size", "seed"),
        *("train", "validation", "test", "validation_share", "test_share"),
    )

    format: Format | None = None
    foreground: Several[Natural | str] | None = None
    segments: Annotated[int, Limits(ge=2, le=256)] = 9
    train: MosaicCount = 3000
    validation: MosaicCount = 1000
    test: MosaicCount = 3000
    test_seen: MosaicCount | None = None  # new mosaics of training images, as the paper tests
    validation_share: Share = 0.1  # of the training images
    test_share: Share = 0.25  # of all images, where the source has no test set
    noise: NonNegative | None = None  # replaces the deviation of points
    image_size: Annotated[int, Limits(ge=4, le=512)] | None = None  # for a folder or a backbone
    backbone: Text | None = None  # a segment is then the mean of this frozen network's features
    weights: Text = "hub"  # or "random", or a file

    def __post_init__(self) -> None:
        check_weights(self.weights)
        if self.backbone and not self.image_size:
            raise SettingError(("image_size",), "give the side at which the backbone sees images.")
        if self.image_size and self.format != "folder" and not self.backbone:
            cause = "applies only where data.format is folder, or with a data.backbone."
            raise SettingError(("image_size",), cause)
        if self.foreground and len(set(map(str, self.foreground))) < max(2, len(self.foreground)):
            raise SettingError(("foreground",), "name two or more classes, each once.")
        for split, count in self.counts().items():
            if count * self.segments > MAX_SEGMENTS_PER_SPLIT:
                limit = f"{MAX_SEGMENTS_PER_SPLIT:,}"
                raise SettingError((split,), f"mosaics × segments is over the limit of {limit}.")

    def counts(self) -> dict[str, int]:
        """The number of mosaics in each split."""
        counts = {"train": self.train, "validation": self.validation, "test": self.test}
        return counts | ({"test_seen": self.test_seen} if self.test_seen else {})


@dataclass(frozen=True, kw_only=True)
class Train(TrainSettings):
    SEARCHED: ClassVar[tuple[str, ...]] = ("lr", "entropy_weight")
    METHODS: ClassVar[tuple[str, ...]] = METHODS

    entropy_weight: Several[NonNegative] = (0.003,)  # λ
    focus_channels: Sizes = ()
    focus_widths: Sizes = (50, 50)
    classifier_channels: Sizes = ()
    classifier_widths: Sizes = (50,)
    pool_every: Count = 1
    focus_bias: Switch = True
    classifier_bias: Switch = True
    standardise: Switch = True
    shared_backgrounds: Natural = 0
    refills: Annotated[int, Limits(ge=1, le=64)] = 1  # of each mosaic, from the shared backgrounds
    flip: Switch = False
    shift: Annotated[int, Limits(ge=0, le=64)] = 0

    def __post_init__(self) -> None:
        depth = len(self.focus_channels) + len(self.focus_widths)
        known = [f"{method}-{layer}" for method in METHODS for layer in range(depth + 1)]
        known += self.with_own([*map(str, range(depth + 1))])
        for index, variant in enumerate(self.variants):
            if variant not in known:
                rule = (
                    f"A variant is one of {', '.join(METHODS)} or a method from train.plugins, "
                    f"then a layer from 0 to {depth}."
                )
                cause = f"{unknown('variant', variant, known)} {rule}"
                raise SettingError(("variants", index), cause)

    def searched_by(self, variant: str) -> tuple[str, ...]:
        return self.SEARCHED if split_variant(variant)[0] == "ER" else ("lr",)


def split_variant(variant: str) -> tuple[str, int]:
    """'SM-2' -> ('SM', 2): the method, and the layer at which it averages, by default 0."""
    method, _, layer = variant.partition("-")
    return method, int(layer or 0)


@dataclass(frozen=True, kw_only=True)
class Info(DataInfo):
    """`classes` are those of the foreground."""

    DESCRIPTIVE: ClassVar[tuple[str, ...]] = ("notes", "source", "pools", "images", "source_images")

    source: str
    background_classes: int
    segments: int
    segment_shape: Sequence[int]
    mean: Sequence[float]  # of each channel, in training
    std: Sequence[float]
    # Of points, each [classes, dimensions]:
    foreground_means: Sequence[Sequence[float]] = ()
    background_means: Sequence[Sequence[float]] = ()
    foreground_widths: Sequence[Sequence[float]] = ()
    background_widths: Sequence[Sequence[float]] = ()
    deviation: float = 0.0
    # Of images:
    pools: Mapping[str, str] = field(default_factory=dict)  # the table of each split's images
    images: Mapping[str, int] = field(default_factory=dict)  # in each split
    source_images: int = 0

    @property
    def has_features(self) -> bool:
        """Whether a model sees a backbone's features in place of the images."""
        return bool(self.pools) and len(self.segment_shape) == 1

    def tables_of(self, split: str) -> tuple[str, ...]:
        return (self.pools["test"],) if self.pools and split == "test" else ()
