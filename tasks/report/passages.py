"""A text on the page: each word shaded by its weight, with the evidence marked."""

from collections.abc import Mapping
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
from scipy.ndimage import binary_dilation

from ..datasets.maps.examples import Examples
from ..metrics.measures import normalise

WHOLE_UP_TO = 250  # words; of a longer text, so many around the evidence and the largest weights:
AROUND, LARGEST = 20, 3


class Word(NamedTuple):
    text: str
    after: str  # its spaces
    weight: float
    shade: float
    is_evidence: bool


class Passage(NamedTuple):
    end: str  # best or worst
    name: str
    figures: str
    about: dict[str, str]
    words: list[Word | None]  # with none for those that are left out


def shade(examples: Examples, weights: np.ndarray, scores: Mapping[str, Any], end: str) -> Passage:
    assert examples.words
    pieces, question = examples.words(scores["id"])
    evidence = examples.evidence(scores["id"]).on((1, len(pieces))) > 0
    shares, shown = normalise(weights.ravel(), np.ones(weights.size, bool)), evidence.copy()
    shown[np.argsort(-shares)[:LARGEST]] = True
    shown = binary_dilation(shown, iterations=AROUND if len(pieces) > WHOLE_UP_TO else WHOLE_UP_TO)
    words: list[Word | None] = []
    for is_shown, run in groupby(range(len(pieces)), lambda x: shown[x]):
        for x in run if is_shown else ():
            text = pieces[x].rstrip()
            words.append(
                Word(text, pieces[x][len(text) :], shares[x], shares[x] / shares.max(), evidence[x])
            )
        words += [] if is_shown else [None]
    about = {
        "Question": question,
        "Answer": scores.get("explained"),
        "The model's": scores.get("prediction"),
    }
    figures = f"mass {scores['mass']:.0%}, chance {scores['mass_chance']:.0%}"
    return Passage(
        end,
        scores["name"],
        figures,
        {k: x for k, x in about.items() if x and isinstance(x, str)},
        words,
    )
