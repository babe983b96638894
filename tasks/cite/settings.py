"""What can be asked of citing: by `sdc cite`, from Python, or under `audits` in params.yaml."""

import re
from dataclasses import dataclass
from typing import Literal, get_args

from ..core.errors import unknown
from ..core.settings import Count, Natural, SettingError, Text

Method = Literal["blocks", "heads", "deletion"]

METHODS = get_args(Method)
SOURCES, QUESTION = "{sources}", "{question}"
PLACEHOLDER = re.compile(r"\{(?:sources|question)\}")
TASK = "cite"  # it marks an entry under `audits`, and a summary
CHECKED, FITTED, NEW_TOKENS = 32, 50, 256


@dataclass(frozen=True, kw_only=True)
class Options:
    method: Text | None = None  # by default late blocks, or the heads if there are any
    heads: Text | None = None  # a file that `sdc cite --fit` wrote
    template: Text | None = None  # with {sources} and {question}
    check: Natural = CHECKED  # the prompts on which the citations are checked
    examples: Count | None = None  # only so many prompts, at random
    max_new_tokens: Count = NEW_TOKENS
    columns: Text | None = None  # the user's names for ours, as in sources=chunks

    def __post_init__(self) -> None:
        if self.method not in (None, *METHODS):
            raise SettingError(("method",), unknown("method", self.method, METHODS))
        if self.method == "heads" and not self.heads:
            raise SettingError(("heads",), "the method needs the file that `sdc cite --fit` saves.")
        if self.heads and self.method not in (None, "heads"):
            raise SettingError(("heads",), f"the method {self.method} has no use for fitted heads.")
        if self.template is not None and self.template.count(SOURCES) != 1:
            raise SettingError(("template",), f"must have {SOURCES} once, and may have {QUESTION}.")
        for key, least in (("check", 0), ("examples", 1), ("max_new_tokens", 1)):
            value = getattr(self, key)
            if (value is not None or key != "examples") and (
                type(value) is not int or value < least
            ):
                raise SettingError((key,), f"must be a whole number from {least}, not {value!r}.")

    @property
    def chosen_method(self) -> Method:
        return "heads" if self.heads else "deletion" if self.method == "deletion" else "blocks"


@dataclass(frozen=True, kw_only=True)
class CiteSettings(Options):
    task: Text = TASK
    model: Text  # a hub name, or a folder
    data: Text  # a file of prompts
    revision: Text | None = None  # on the hub; by default its latest when the stage first runs
