"""Captions as words, and the phrases in them."""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from itertools import groupby
from typing import Any

import numpy as np

from ...models.shared.words import END, RESERVED
from ..core.settings import SettingError

TOKENISER = "runs of letters and digits, in lower case"

Words = tuple[str, ...]


def tokenise(text: str) -> Words:
    """In ASCII, the runs of [a-z0-9]."""
    runs = groupby(unicodedata.normalize("NFKC", text).lower(), _is_in_words)
    return tuple("".join(run) for is_word, run in runs if is_word)


@cache
def _is_in_words(character: str) -> bool:
    return unicodedata.category(character)[0] in "LMN"  # \w would cut Hindi at its vowel marks


class Phrases:
    """Finds phrases, each of which stands for a number."""

    def __init__(self, meanings: Mapping[str, int]) -> None:
        self.meanings = {tuple(phrase.split()): x for phrase, x in meanings.items()}
        self.lengths = sorted(set(map(len, self.meanings)), reverse=True)

    def link(self, words: Sequence[str]) -> list[int]:
        """Each phrase's number at its first word, and -1 elsewhere. The longest go first."""
        links, free = [-1] * len(words), [True] * len(words)
        for length in self.lengths:
            for start in range(len(words) - length + 1):
                span = slice(start, start + length)
                meaning = self.meanings.get(tuple(words[span]))
                if meaning is not None and all(free[span]):
                    links[start], free[span] = meaning, [False] * length
        return links


class Lexicon:
    """Every word, the commonest in training first. A model knows only the first `vocabulary`."""

    def __init__(self, training: Iterable[Words], every: Iterable[Words], min_count: int) -> None:
        counts = Counter(word for caption in training for word in caption)
        words = {word for caption in every for word in caption}
        self.words = [*RESERVED, *sorted(words, key=lambda word: (-counts[word], word))]
        self.vocabulary = len(RESERVED) + sum(count >= min_count for count in counts.values())
        self.places = {word: place for place, word in enumerate(self.words)}
        if self.vocabulary == len(RESERVED):
            raise SettingError(("min_count",), "no word is that common in the training captions.")

    def encode(self, caption: Words) -> list[int]:
        return [*(self.places[word] for word in caption), END]

    def describe(self) -> dict[str, Any]:
        return {"classes": self.words, "vocabulary": self.vocabulary}


def split_captions(row: np.ndarray) -> list[list[int]]:
    """A row of captions, each closed by END -> the words of each."""
    return [x[:-1].tolist() for x in np.split(row, np.flatnonzero(row == END) + 1)[:-1]]


def decode_words(row: np.ndarray, lexicon: Sequence[str]) -> list[Words]:
    return [tuple(lexicon[word] for word in words) for words in split_captions(row)]
