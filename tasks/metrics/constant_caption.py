"""The best CIDEr-D that we can find for one caption said of every image: a floor to beat."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import cache

import numpy as np

from ..datasets.text import Words
from .captions import score_captions

LONGEST_GRAM, LENGTH_DEVIATION = 4, 6.0  # as in CIDEr-D
COMMON_WORDS, MOST_EDITS = 60, 30


def score_constant_caption(references: Sequence[Sequence[Words]]) -> dict[str, float | str | None]:
    caption = best_constant_caption(references)
    scores = score_captions([caption] * len(references), references)
    means = {name: None if np.isnan(x).any() else float(x.mean()) for name, x in scores.items()}
    return {"caption": " ".join(caption), **means}


def best_constant_caption(references: Sequence[Sequence[Words]]) -> Words:
    """Start from the best of the references, and change a word for as long as that helps."""
    cider = ConstantCider(references)
    captions = [caption for own in references for caption in own]
    common = Counter(word for caption in captions for word in caption).most_common(COMMON_WORDS)
    best = max(dict.fromkeys(captions), key=cider)
    for _ in range(MOST_EDITS):
        better = max([best, *_edits(best, [word for word, _ in common])], key=cider)
        if better == best:
            break
        best = better
    return best


def _edits(caption: Words, words: list[str]) -> Iterator[Words]:
    for place in range(len(caption) + 1):
        before, after = caption[:place], caption[place:]
        yield before + after[1:]
        for word in words:
            yield from ((*before, word, *after), (*before, word, *after[1:]))


class ConstantCider:
    """CIDEr-D of a constant caption. Sums over the references are kept for each n-gram."""

    def __init__(self, references: Sequence[Sequence[Words]]) -> None:
        self.images = len(references)
        self.images_with = Counter(
            gram for own in references for gram in {x for words in own for x in _grams(words)}
        )
        self.uses: dict[Words, list[tuple[int, int, float]]] = defaultdict(list)
        for own in references:
            for words in own:
                counts = _grams(words)
                norms = self._norms(counts)
                for gram, count in counts.items():
                    weight = count * self._rarity(gram) ** 2 / norms[len(gram)] / len(own)
                    self.uses[gram].append((count, len(words), weight))
        self._overlap = cache(self._sum_overlap)

    def __call__(self, caption: Words) -> float:
        counts = _grams(caption)
        norms = self._norms(counts)
        total = sum(
            self._overlap(gram, count, len(caption)) / norms[len(gram)]
            for gram, count in counts.items()
            if gram in self.uses
        )
        return 10 * total / LONGEST_GRAM / self.images

    def _sum_overlap(self, gram: Words, count: int, length: int) -> float:
        counts, lengths, weights = np.array(self.uses[gram]).T
        penalties = np.exp(-((lengths - length) ** 2) / (2 * LENGTH_DEVIATION**2))
        return float(np.sum(np.minimum(counts, count) * weights * penalties))

    def _rarity(self, gram: Words) -> float:
        return math.log(self.images / self.images_with.get(gram, 1))

    def _norms(self, counts: Counter[Words]) -> list[float]:
        squares = [0.0] * (LONGEST_GRAM + 1)
        for gram, count in counts.items():
            squares[len(gram)] += (count * self._rarity(gram)) ** 2
        return [math.sqrt(square) or 1 for square in squares]


def _grams(words: Words) -> Counter[Words]:
    lengths = range(1, LONGEST_GRAM + 1)
    return Counter(words[start : start + n] for n in lengths for start in range(len(words) - n + 1))
