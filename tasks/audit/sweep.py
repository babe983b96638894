"""Cut an audit into slices, and gather what they find. The maps are kept on disk."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cache, lru_cache, partial
from itertools import islice
from typing import IO, Any, NamedTuple

import numpy as np
import pandas as pd

from ..metrics.heads import HeadScores
from ..metrics.map_sets import Progress, choosing_part
from .slices import Head, MapSlice, Runner, Slice
from .subject import Batches, Subject

SLICE = 16  # examples
LOOKS = (64, 128, 256)  # the sizes of the sample that is edited, while a verdict is unclear
UNTRAINED_SEEDS = 5


class Gathered(NamedTuple):
    sums: dict[str, Any]
    by_example: dict[str, dict[int, np.ndarray]]


class Spool:
    """Maps by name and example, in a file, so that memory does not grow with their number."""

    def __init__(self, file: IO[bytes], count: int, grid: Callable[[int], tuple[int, int]]) -> None:
        self._file, self._grid = file, grid
        self._starts = cache(lambda name: np.full(count, -1))

    def write(self, name: str, example: int, weights: np.ndarray) -> None:
        self._starts(name)[example] = self._file.seek(0, 2)
        self._file.write(weights.astype(np.float32).tobytes())

    def read(self, name: str, example: int) -> np.ndarray:
        self._file.seek(self._starts(name)[example])
        rows, columns = self._grid(example)
        return np.frombuffer(self._file.read(4 * rows * columns), np.float32).reshape(rows, columns)

    def has(self, name: str) -> np.ndarray:
        return self._starts(name) >= 0


class Sweep:
    """The part for choosing goes first, so only the best head's maps need be kept."""

    def __init__(
        self, subject: Subject, runner: Runner, file: IO[bytes], progress: Progress
    ) -> None:
        self.subject, self._runner, self._progress = subject, runner, progress
        self.count, self.choosing = len(subject.lengths), choosing_part(subject.examples.groups)
        self.spool = Spool(file, self.count, subject.grid)
        self.not_finite = Counter[str]()  # maps
        self.answers: dict[str, dict[int, Any]] = defaultdict(dict)  # by column, and by example
        self.sums: dict[str, Any] = defaultdict(float)
        self.best: int | None = None
        # The sample is asked for again and again, and reading pictures is slow.
        self._batches = lru_cache(2 * LOOKS[0] // SLICE)(lambda batches, part: [*batches(part)])

    def read_maps(self) -> pd.DataFrame:
        """Gives the table of heads."""
        done, scores = 0, HeadScores(self.subject.heads)
        for choosing in (True, False):
            cut = partial(MapSlice, names=self.subject.maps, choosing=choosing, best=self.best)
            examples = np.flatnonzero(self.choosing == choosing)
            for part, found in self._run(examples, lambda _, cut=cut: cut):
                scores.totals += found.sums.pop("heads")
                self._keep(found)
                self._progress("maps", done := done + len(part), self.count)
            self.best = scores.best()
        return scores.table().assign(special=self.sums["special"] / self.count)

    def read_untrained_maps(self, sample: np.ndarray) -> None:
        """Each untrained model chooses its own best head, since the best of many beats any one."""
        chooses = np.flatnonzero(self.choosing) if "best-head" in self.made else np.arange(0)
        chooses = np.random.default_rng(0).permutation(chooses)[: (len(sample) + 1) // 2]
        for seed in range(UNTRAINED_SEEDS):

            def cut(part: Sequence[int], seed: int = seed, **fields: Any) -> Callable[..., Slice]:
                explained = {x: self.answers["explained"].get(x, []) for x in part}
                return partial(MapSlice, seed=seed, explained=explained, **fields)

            scores = HeadScores(self.subject.heads)
            scores.totals += self.gather(chooses, partial(cut, names=(), choosing=True)).sums[
                "heads"
            ]
            cut_maps = partial(cut, names=self.made, choosing=False, best=scores.best())
            for _, found in self._run(sample, cut_maps):
                for name, maps in found.by_example.items():
                    for example, weights in maps.items():
                        self.spool.write(f"{name} {seed}", example, np.nan_to_num(weights))
            self._progress("untrained models", seed + 1, UNTRAINED_SEEDS)

    def untrained(self, name: str, example: int) -> np.ndarray:
        """[seeds, segments], which is NaN outside the sample."""
        maps = np.full((UNTRAINED_SEEDS, *self.subject.grid(example)), np.nan, np.float32)
        for seed in range(UNTRAINED_SEEDS):
            if self.spool.has(f"{name} {seed}")[example]:
                maps[seed] = self.spool.read(f"{name} {seed}", example)
        return maps.reshape(UNTRAINED_SEEDS, -1)

    @property
    def made(self) -> list[str]:
        return [name for name in self.subject.maps if self.spool.has(name).any()]

    def head_of(self, name: str) -> Head:
        """Of one of the model's own maps. `last` has all its layer's heads."""
        heads = self.subject.heads
        return (heads[-1][0], None) if name == "last" else heads[self.best or 0]

    def choose_samples(self, size: int | None) -> list[np.ndarray]:
        """Each holds the one before. They start with the part that did not choose the best head."""
        order = np.random.default_rng(0).permutation(self.count)
        evidence, sizes = self.subject.examples.evidence, [size] if size else LOOKS
        order = order[np.argsort(self.choosing[order], kind="stable")].tolist()
        with_evidence = (x for x in order if evidence(x).on(self.subject.grid(x)).any())
        largest = np.fromiter(islice(with_evidence, sizes[-1]), int)
        return [largest[:x] for x in sorted({min(x, len(largest)) for x in sizes})]

    def gather(
        self,
        examples: np.ndarray,
        cut: Callable[[Sequence[int]], Callable[..., Slice]],
        label: str = "",
        batches: Batches | None = None,
    ) -> Gathered:
        """`cut` makes the slice of some examples, but for its batches."""
        whole, done = Gathered(defaultdict(float), defaultdict(dict)), 0
        for part, found in self._run(examples, cut, batches):
            for name, values in found.sums.items():
                whole.sums[name] += values
            for name, values in found.by_example.items():
                whole.by_example[name] |= values
            if label:
                self._progress(label, done := done + len(part), len(examples))
        return whole

    def _run(
        self,
        examples: np.ndarray,
        cut: Callable[[Sequence[int]], Callable[..., Slice]],
        batches: Batches | None = None,
    ) -> Iterator[tuple[tuple[int, ...], Gathered]]:
        order = examples[np.argsort(self.subject.lengths[examples], kind="stable")].tolist()
        parts = [tuple(order[start : start + SLICE]) for start in range(0, len(order), SLICE)]
        slices = (cut(x)(batches=self._batches(batches or self.subject.batches, x)) for x in parts)
        for part, arrays in zip(parts, self._runner(slices), strict=True):
            found = Gathered({}, defaultdict(dict))
            for key, values in arrays.items():
                name, _, example = key.rpartition("/")
                if name:
                    found.by_example[name][int(example)] = values
                else:
                    found.sums[key] = values
            yield part, found

    def _keep(self, found: Gathered) -> None:
        for name, values in found.sums.items():
            self.sums[name] += values
        for name, by_example in found.by_example.items():
            for example, values in by_example.items():
                if name not in self.subject.maps:
                    self.answers[name][example] = values.tolist()
                elif np.isfinite(values).all():
                    self.spool.write(name, example, values)
                else:
                    self.not_finite[name] += 1

    @property
    def lacking_evidence(self) -> int:
        return self.count - int(self.sums["evidenced"])
