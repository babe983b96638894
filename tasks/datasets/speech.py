"""A recording and the times of its words, however they were read. It needs no library for sound."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np
from scipy.signal import resample_poly

MARGIN = 1.0  # seconds of a pause, which a part of a long recording keeps at each end


@dataclass(frozen=True)
class Word:
    __pydantic_config__ = {"allow_inf_nan": False, "coerce_numbers_to_str": True}  # noqa: RUF012

    word: str
    start: float  # in seconds
    end: float


class Sound(NamedTuple):
    rate: int
    seconds: float
    frames: Callable[[int, int], np.ndarray]  # a start and a stop -> [frames, channels]

    def read(self, rate: int) -> np.ndarray:
        """Give the mean of its channels, at that sample rate."""
        samples = self.frames(0, round(self.seconds * self.rate)).mean(1)
        return np.asarray(resample_poly(samples, rate, self.rate), np.float32)

    def part(self, start: float, end: float) -> "Sound":
        first = round(start * self.rate)
        return Sound(self.rate, end - start, lambda x, y: self.frames(first + x, first + y))


@dataclass(frozen=True, kw_only=True)
class Recording:
    name: str
    sound: Sound
    words: Sequence[Word]  # in the order of their times
    group: str  # recordings that share one were not sampled apart

    def in_parts(self, longest: float) -> Iterator[Self]:
        """Cut a recording that is longer than so many seconds, in the pauses between its words."""
        if self.sound.seconds <= longest:
            yield self
            return
        words, first = self.words, 0
        cuts = [0, *((x.end + y.start) / 2 for x, y in pairwise(words)), self.sound.seconds]
        while first < len(words):
            start, stop = max(cuts[first], words[first].start - MARGIN), first + 1
            while stop < len(words) and words[stop].end <= start + longest:
                stop += 1
            end = min(cuts[stop], words[stop - 1].end + MARGIN, start + longest)
            own = [Word(x.word, x.start - start, x.end - start) for x in words[first:stop]]
            name, first = f"{self.name} from {start:.1f} s", stop
            yield replace(self, name=name, sound=self.sound.part(start, end), words=own)


@dataclass(frozen=True, kw_only=True)
class Recordings:
    place: str
    recordings: Sequence[Recording]
    notes: Sequence[str] = field(default_factory=list)
    language: str | None = None  # if it is known
