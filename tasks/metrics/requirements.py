"""A verdict that an audit must reach, as in `--require shortcut=no`."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self, get_args

from ..core.errors import InputError, unknown
from .verdicts import RIVALS, Word

OF_THE_MODEL = "shortcut"


class Requirement(NamedTuple):
    map: str  # empty for the model's own verdict
    question: str
    words: tuple[str, ...]  # any of which will do

    @classmethod
    def parse(cls, text: str) -> Self:
        subject, _, listed = (x.strip() for x in text.lower().partition("="))
        name, _, question = subject.rpartition(".")
        if not listed or question not in (RIVALS if name else (OF_THE_MODEL,)):
            raise InputError(
                f"--require {text}: write {OF_THE_MODEL}=no, or a map and one of its verdicts, as "
                f"in best-head.points=yes. A map's verdicts are: {', '.join(RIVALS)}."
            )
        words = tuple(x.strip() for x in listed.split(","))
        if wrong := [x for x in words if x not in get_args(Word)]:
            raise InputError(f"--require {text}: {unknown('word', wrong[0], get_args(Word))}")
        return cls(name, question, words)

    def failure(self, summary: Mapping[str, Any]) -> str | None:
        """Say how the audit falls short, if it does. A verdict that was not tested fails."""
        maps = {name.lower(): entry for name, entry in summary["maps"].items()}
        if self.map and self.map not in maps:
            raise InputError(f"--require: {unknown('map', self.map, maps)}")
        found = (maps[self.map] if self.map else summary)["verdicts"][self.question]
        subject, wanted = f"{self.map}.{self.question}".lstrip("."), " or ".join(self.words)
        return (
            None
            if found in self.words
            else f"{subject} is {found or 'not tested'}, and must be {wanted}"
        )
