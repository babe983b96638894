"""The VQA study's settings. docs/vqa.md describes each."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Annotated, ClassVar, Literal

from ...core.errors import InputError
from ...core.settings import (
    Count,
    DataInfo,
    Limits,
    SettingError,
    Switch,
    Text,
    TrainSettings,
    Width,
    method_of,
)
from ...datasets.settings import SplitSettings, check_input_file

ENCODERS, HEADS = ("GCN", "GAT"), ("fusion", "aligned", "bidirectional")
GAP_BETWEEN_ENCODERS = "GCN's gain less GAT's"
CONTROLS = ("question-only", "scene-only")
MODELS = tuple(f"{encoder}-{head}" for encoder in ENCODERS for head in HEADS)
MECHANISMS = ("SpMax", "SSM", "Ent15", "Uniform")  # as a prefix; without one it is softmax
MOST_GENERATED = 2_000_000
OBJECTS, RELATIONS, VECTORS = "objects", "relations", "vectors"  # the tables beside the splits


@dataclass(frozen=True, kw_only=True)
class Data(SplitSettings):
    SWEPT: ClassVar[tuple[str, ...]] = ("seed", "train")

    format: Literal["gqa", "clevr", "drawn"] = "gqa"
    parser: Annotated[str, Limits(pattern=r"^[A-Za-z]\w*$")] | None = "en_core_web_sm"  # spaCy's
    vectors: Text | None = None  # a GloVe file

    def __post_init__(self) -> None:
        if self.vectors:
            check_input_file("vectors", self.vectors)
        for split in ("train", "validation", "test") if self.format != "gqa" else ():
            if not 0 < (getattr(self, split) or 0) <= MOST_GENERATED:
                raise SettingError(
                    (split,), f"give the questions to make, up to {MOST_GENERATED:,}."
                )

    def check_installed(self) -> None:
        if self.parser and not (find_spec("spacy") and find_spec(self.parser)):
            raise InputError(
                f"the parser {self.parser} is missing. Install it with: "
                f"python -m spacy download {self.parser}"
            )


@dataclass(frozen=True, kw_only=True)
class Train(TrainSettings):
    METHODS: ClassVar[tuple[str, ...]] = (*ENCODERS, *map(method_of, CONTROLS), *MECHANISMS)
    BASE: ClassVar[str] = "GCN-aligned"

    epochs: Annotated[int, Limits(ge=1, le=1_000_000)] = 10
    batch_size: Count = 64
    width: Width = 48
    layers: Annotated[int, Limits(ge=1, le=24)] = 3
    bases: Annotated[int, Limits(ge=1, le=64)] = 9  # matrices that the kinds of edge share
    boxes: Switch = True  # whether an object's node sees its box
    curriculum: Annotated[float, Limits(ge=0, lt=1)] = 0.0  # the share before every hop is in

    def __post_init__(self) -> None:
        attending = [model for model in MODELS if "fusion" not in model]
        prefixed = [f"{mechanism}-{model}" for mechanism in MECHANISMS for model in attending]
        self.check_variants([*MODELS, *CONTROLS, *prefixed, *self.with_own(attending)])


@dataclass(frozen=True, kw_only=True)
class Info(DataInfo):
    """`classes` are the answers."""

    DESCRIPTIVE: ClassVar[tuple[str, ...]] = ("notes", "scenes")

    words: Sequence[str]
    relations: Sequence[str]
    kinds: Sequence[str]  # of question
    known: dict[str, int]  # how many of the words, answers and relations training has
    vector_width: int | None  # if words start from stored vectors
    scenes: Mapping[str, int]  # in each split


def head_of(variant: str) -> str:
    return variant if variant in CONTROLS else variant.rpartition("-")[2]
