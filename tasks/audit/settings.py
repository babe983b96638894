"""What can be asked of an audit: by `sdc audit`, from Python, or under `audits` in params.yaml."""

from dataclasses import dataclass
from datetime import date
from typing import Annotated

from ..core.errors import unknown
from ..core.settings import LEAST_EXAMPLES, Limits, Natural, SettingError, Several, Switch, Text

Names = tuple[str, ...]

OWN: Names = ("last", "best-head")  # weights that the model applies
ROLLED: Names = ("rollout", "grad-rollout")
ATTENTION: Names = ("last", "rollout", "value-norm", "grad-rollout", "best-head")
ATTRIBUTIONS: Names = ("grad-cam", "integrated-gradients", "occlusion")
NEED_HEAD: Names = ("grad-rollout", *ATTRIBUTIONS)
VIEWS = {
    "whole": "Each picture is shown whole, through the model's own resize and crop.",
    "corner": "Each picture is cut to 60% of each side, at a random corner.",
    "mosaic": "Each picture is one tile among three of other classes. Its tile is the evidence.",
}
PICTURE_SETS = ("shapes", "pets", "cub")
TEXT_SETS = ("ioi", "induction", "needle", "xquad", "reviews")
MOST_EXAMPLES = 1_000_000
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

    def __post_init__(self) -> None:
        for name in (x for x in self.maps or () if x not in (*ATTENTION, *ATTRIBUTIONS)):
            raise SettingError(("maps",), unknown("map", name, (*ATTENTION, *ATTRIBUTIONS)))
        if self.view not in VIEWS:
            raise SettingError(("view",), unknown("view", self.view, VIEWS))
        for key, count in (("examples", self.examples), ("sample", self.sample)):
            if count is not None and not LEAST_EXAMPLES <= count <= MOST_EXAMPLES:
                cause = f"must be from {LEAST_EXAMPLES} to {MOST_EXAMPLES:,}, not {count}."
                raise SettingError((key,), cause)
        for length in (x for x in self.lengths or () if not SHORTEST <= x <= LONGEST):
            cause = f"must be from {SHORTEST} to {LONGEST:,} tokens, not {length}."
            raise SettingError(("lengths",), cause)


@dataclass(frozen=True, kw_only=True)
class AuditSettings(Options):
    model: Text  # a hub name, or a folder
    data: Text  # a built-in name, or a path
    revision: Text | None = None  # on the hub; by default its latest when the audit first runs
