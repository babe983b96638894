"""Captions as words, and the phrases in them."""

import unicodedata
from collections.abc import Mapping, Sequence
from functools import cache
from itertools import groupby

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
