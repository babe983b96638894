"""Texts with their evidence, and the question and answer that go with each."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from ...core.counts import counted
from ...core.errors import InputError
from ...core.settings import LEAST_EXAMPLES

Span = tuple[int, int]  # of characters, as Python slices a string


@dataclass(frozen=True, kw_only=True)
class Text:
    name: str
    text: str  # its words are the segments
    spans: Sequence[Span]  # the evidence
    group: str | None = None  # examples that share one were not sampled apart
    question: str | None = None
    word: Span | None = None  # the one whose tag is explained
    lead: str = ""  # how a reply starts, before the answer
    answer: str | None = None
    foil: str | None = None  # a wrong answer to set it against
    foil_spans: Sequence[Sequence[Span]] = ()  # the evidence for each wrong answer
    label: str | int | None = None
    columns: Mapping[str, Any] = field(default_factory=dict)


class Unusable(Exception):
    """Why one example is left out, as the end of "Left out 3 examples ...", for `counted`."""


class LeftOut(defaultdict[str, list[str]]):
    """The places of the examples that are, by cause."""

    def __init__(self) -> None:
        super().__init__(list)

    def notes(self) -> list[str]:
        return [
            f"Left out {counted(len(x), f'example[s] {k}')}. The first is {x[0]}."
            for k, x in self.items()
        ]


@dataclass(frozen=True, kw_only=True)
class MarkedTexts:
    place: str
    texts: Sequence[Text]
    notes: Sequence[str] = ()
    instruction: str | None = None  # the question, for a model that must say the label

    def __post_init__(self) -> None:
        if len(self.texts) < LEAST_EXAMPLES:
            found = (
                f"has {counted(len(self.texts), 'usable example[s]')}, and {LEAST_EXAMPLES} are "
                "the least."
            )
            raise InputError(" ".join([f"{self.place}: {found}", *self.notes]))

    @property
    def groups(self) -> np.ndarray:
        """By default, examples with the same text."""
        numbers: dict[str, int] = {}
        return np.array([numbers.setdefault(x.group or x.text, len(numbers)) for x in self.texts])

    def cut(self, most: int | None) -> Self:
        if most is None or most >= len(self.texts):
            return self
        kept = np.sort(np.random.default_rng(0).permutation(len(self.texts))[:most])
        note = f"These are {most:,} of {len(self.texts):,} examples, drawn at random."
        return replace(self, texts=[self.texts[x] for x in kept], notes=[*self.notes, note])
