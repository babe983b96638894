"""A text on the page: each word shaded by its weight, with the evidence marked."""

from itertools import groupby
from typing import NamedTuple

import numpy as np
from scipy.ndimage import maximum_filter1d

from ..metrics.measures import normalise

WHOLE_UP_TO = 250  # words; of a longer text, so many around the evidence and the largest weights:
AROUND, LARGEST = 20, 3


class Word(NamedTuple):
    text: str
    after: str  # its spaces
    shade: float
    weight: float | None = None  # none for several words of one shade
    is_evidence: bool = False


class Stretch(NamedTuple):
    is_near: bool  # whether it is shown before the reader asks for the whole text
    words: list[Word]


def shade(pieces: list[str], weights: np.ndarray, evidence: np.ndarray) -> list[Stretch]:
    """Each piece is a word with the spaces after it, and has a weight and a share of evidence."""
    shares, near = normalise(weights.ravel(), np.ones(weights.size, bool)), evidence > 0
    shades = shares / shares.max()
    near[np.argsort(-shares)[:LARGEST]] = True
    near = (maximum_filter1d(near, 2 * AROUND + 1) > 0) | (len(pieces) <= WHOLE_UP_TO)

    def word(place: int) -> Word:
        text = pieces[place].rstrip()
        after = pieces[place][len(text) :]
        return Word(text, after, shades[place], shares[place], evidence[place] > 0)

    def far(places: list[int]) -> list[Word]:
        """Neighbours of about one shade are joined, so that a long text keeps the page light."""
        runs = groupby(places, shades.round(1).tolist().__getitem__)
        return [Word("".join(pieces[x] for x in run), "", level) for level, run in runs]

    return [
        Stretch(bool(is_near), [*map(word, run)] if is_near else far([*run]))
        for is_near, run in groupby(range(len(pieces)), near.tolist().__getitem__)
    ]
