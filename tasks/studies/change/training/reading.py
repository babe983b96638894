"""What a generated caption says: the kinds of change, and the objects."""

from typing import Any

import numpy as np

from .....models.shared.words import END
from ....datasets.text import Phrases, Words


class Reading:
    def __init__(self, info: dict[str, Any]) -> None:
        self.info, self.kind_phrases = info, Phrases(info["kind_phrases"])
        self.object_phrases = Phrases({name: n for n, name in enumerate(info["objects"])})

    def spell(self, words: np.ndarray) -> list[Words]:
        return [tuple(self.info["classes"][x] for x in row if x > END) for row in words.tolist()]

    def kinds(self, captions: list[Words]) -> np.ndarray:
        """How often each kind is named, [captions, kinds]."""
        links = map(self.kind_phrases.link, captions)
        return np.array([[own.count(n) for n in range(len(self.info["kinds"]))] for own in links])

    def has_kinds(self, captions: list[Words], kinds: np.ndarray) -> np.ndarray:
        """1 where a caption names just these, and NaN where they are unknown."""
        return np.where(kinds[:, 0] < 0, np.nan, (self.kinds(captions) == kinds).all(-1))

    def has_objects(self, captions: list[Words], objects: np.ndarray) -> np.ndarray:
        """Likewise, for rows of objects that end in -1."""
        named = ({*self.object_phrases.link(caption), -1} for caption in captions)
        equal = [own == {*row, -1} for own, row in zip(named, objects.tolist(), strict=True)]
        return np.where(objects[:, 0] < 0, np.nan, equal)
