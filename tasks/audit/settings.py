"""What can be asked of an audit: by `sdc audit`, from Python, or under `audits` in params.yaml."""

from dataclasses import dataclass
from datetime import date
from typing import Annotated

from ..core.errors import unknown
from ..core.settings import LEAST_EXAMPLES, Limits, Natural, SettingError, Several, Switch, Text

VIEWS = {
    "whole": "Each picture is shown whole, through the model's own resize and crop.",
    "corner": "Each picture is cut to 60% of each side, at a random corner.",
    "mosaic": "Each picture is one tile among three of other classes. Its tile is the evidence.",
}
PICTURE_SETS = ("shapes", "pets", "cub")
TEXT_SETS = ("ioi", "induction", "needle", "xquad", "reviews", "names")
SPEECH_SETS, OBJECT_SETS = ("spoken-digits",), ("coco",)
SETS = (*PICTURE_SETS, *TEXT_SETS, *SPEECH_SETS, *OBJECT_SETS)
# A task lists those of these options that it takes.
ONLY_FOR = {
    "masks": "a model of pictures",
    **dict.fromkeys(("view", "objects", "forbid"), "a model of pictures that is no detector"),
    **dict.fromkeys(("classes", "multi_label"), "a classifier"),
    "layer": "a classifier of pictures",
    "question": "a vision-language model or zero-shot",
    "lengths": "needle",
    "generate": "a model that writes text",
    "language": "a model that translates or transcribes",
}
PATHS = ("data", "masks", "forbid", "groups", "model")  # the settings that may be paths
DTYPES = ("float32", "bfloat16", "float16")
MOST_EXAMPLES, LARGEST_BATCH = 1_000_000, 1024
DATE = date(2025, 1, 1)  # today, for a chat template that asks
SHORTEST, LONGEST = 128, 32768  # tokens

Whole = Annotated[int, Limits()]


@dataclass(frozen=True, kw_only=True)
class Options:
    view: Text = "whole"
    maps: Several[Text] | None = None
    examples: Whole | None = None  # only so many, at random
    masks: Text | None = None
    objects: Several[Natural] | None = None
    curves: Switch = False
    lengths: Several[Whole] | None = None  # of needle's prompts
    question: Text | None = None  # about each picture, with {} for its label
    sample: Whole | None = None  # the examples that are edited; by default, as many as it takes
    groups: Text | None = None  # a table of name and group
    columns: Text | None = None  # the user's names for ours, as in text=review,evidence=rationale
    show_examples: Switch = True  # whether the page may hold their pictures, texts and names
    task: Text | None = None  # by default, the one that fits the model
    layer: Text | None = None  # the module at which Grad-CAM is taken
    classes: Several[Text] | None = None  # their names, for a model that has none
    multi_label: Switch = False  # for a model whose config does not say so
    generate: Switch = False  # whether to explain the model's own reply, though an answer is given
    language: Text | None = None  # of the answers, as the model's tokeniser names it
    forbid: Text | None = None  # masks of where the model must not look; all else is evidence
    dtype: Text | None = None  # of the weights; by default float32, or a large checkpoint's own
    batch_size: Whole | None = None  # by default, as many examples as are fast and fit

    def __post_init__(self) -> None:
        if self.view not in VIEWS:
            raise SettingError(("view",), unknown("view", self.view, VIEWS))
        if self.dtype not in (None, *DTYPES):
            raise SettingError(("dtype",), unknown("type", self.dtype, DTYPES))
        if self.batch_size is not None and not 1 <= self.batch_size <= LARGEST_BATCH:
            cause = f"must be from 1 to {LARGEST_BATCH:,}, not {self.batch_size}."
            raise SettingError(("batch_size",), cause)
        if self.forbid and (self.masks or self.view == "mosaic"):
            cause = "makes the rest the evidence, so it goes with neither masks nor a mosaic."
            raise SettingError(("forbid",), cause)
        for key, count in (("examples", self.examples), ("sample", self.sample)):
            if count is not None and not LEAST_EXAMPLES <= count <= MOST_EXAMPLES:
                cause = f"must be from {LEAST_EXAMPLES} to {MOST_EXAMPLES:,}, not {count}."
                raise SettingError((key,), cause)
        if wrong := [x for x in self.lengths or () if not SHORTEST <= x <= LONGEST]:
            cause = f"must be from {SHORTEST} to {LONGEST:,} tokens, not {wrong[0]}."
            raise SettingError(("lengths",), cause)


@dataclass(frozen=True, kw_only=True)
class AuditSettings(Options):
    model: Text  # a hub name, or a folder
    data: Text  # a built-in name, or a path
    revision: Text | None = None  # on the hub; by default its latest when the audit first runs
