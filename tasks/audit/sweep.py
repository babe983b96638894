"""Cut an audit into slices, and gather what they find. The maps are kept on disk."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from itertools import islice
from typing import IO, Any

import numpy as np
import pandas as pd

from ..metrics.heads import HeadScores
from ..metrics.map_sets import Progress, choosing_part
from .settings import OWN
from .slices import CostSlice, MapSlice, Runner, Slice
from .subject import Subject

SLICE = 16  # examples
SAMPLE = 64  # examples, for the costly tests
CONFIRMED = 10  # heads, those with the largest effects either way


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
        self.blank = Counter[str]()  # maps that are all zero, or not finite
        self.answers: dict[str, dict[int, Any]] = defaultdict(dict)  # by column, and by example
        self.costs: dict[tuple[str, ...], dict[int, Any]] = defaultdict(dict)  # by map and column
        self._sums: dict[str, Any] = defaultdict(float)
        self.best = None

    def read_maps(self) -> pd.DataFrame:
        """Gives the table of heads."""
        done, scores = 0, [HeadScores(self.subject.heads) for _ in range(2)]
        for part in (self.choosing, ~self.choosing):
            cut = partial(MapSlice, names=self.subject.maps, best=self.best)
            for examples, found in self._run(np.flatnonzero(part), lambda _, cut=cut: cut):
                for own, key in zip(scores, ("heads", "untrained heads"), strict=True):
                    own.totals += found.pop(key)
                self._keep(found)
                self._progress("maps", done := done + len(examples), self.count)
            self.best = [x.best() for x in scores]
        effects = self._sums.get("effects", np.nan) / self._sums["evidenced"]
        special = self._sums["special"] / self.count
        return scores[0].table().assign(special=special, effect=effects, effect_exact=np.nan)

    @property
    def made(self) -> list[str]:
        return [name for name in self.subject.maps if self.spool.has(name).any()]

    def head_of(self, name: str) -> tuple[int, int | None]:
        """Of one of the model's own maps. `last` has all its layer's heads."""
        heads = self.subject.heads
        return (heads[-1][0], None) if name == "last" else heads[(self.best or [0])[0] or 0]

    def choose_sample(self, size: int | None) -> np.ndarray:
        """At random, from the part that did not choose the best head as far as it goes."""
        order = np.random.default_rng(0).permutation(self.count)
        evidence = self.subject.examples.evidence
        order = order[np.argsort(self.choosing[order], kind="stable")].tolist()
        with_evidence = (x for x in order if evidence(x).on(self.subject.grid(x)).any())
        return np.fromiter(islice(with_evidence, size or SAMPLE), int)

    def measure_costs(self, sample: np.ndarray, heads: pd.DataFrame, curves: bool) -> pd.DataFrame:
        """Gives the table of heads, with the exact effects of the leading ones."""
        leading, done = heads["effect"].dropna().abs().nlargest(CONFIRMED).index, 0
        effects, spool = np.zeros(len(leading)), self.spool

        def cut(examples: Sequence[int]) -> Callable[..., Slice]:
            return partial(
                CostSlice,
                blocked={name: self.head_of(name) for name in self.made if name in OWN},
                weights={
                    k: {x: spool.read(k, x) for x in examples if spool.has(k)[x]} for k in self.made
                },
                leading=[self.subject.heads[x] for x in leading],
                curves=curves,
            )

        for examples, found in self._run(sample, cut):
            effects += found.pop("effects") / len(sample)
            for key, values in found.items():
                *names, example = key.split("/")
                self.costs[*names][int(example)] = values
            self._progress("edits", done := done + len(examples), len(sample))
        return heads.assign(effect_exact=pd.Series(effects, leading))

    def _run(
        self, examples: np.ndarray, cut: Callable[[Sequence[int]], Callable[..., Slice]]
    ) -> Iterator[tuple[list[int], dict[str, np.ndarray]]]:
        order = examples[np.argsort(self.subject.lengths[examples], kind="stable")].tolist()
        parts = [order[start : start + SLICE] for start in range(0, len(order), SLICE)]
        slices = (cut(x)(batches=[*self.subject.batches(x)]) for x in parts)
        return zip(parts, self._runner(slices), strict=True)

    def _keep(self, found: dict[str, np.ndarray]) -> None:
        for key, values in found.items():
            name, _, place = key.partition("/")
            if not place:
                self._sums[name] += values
            elif name in self.subject.maps and np.isfinite(values).all() and values.any():
                self.spool.write(name, int(place), values)
                self.spool.write(f"untrained {name}", int(place), found[f"untrained {key}"])
            elif name in self.subject.maps:
                self.blank[name] += 1
            elif not name.startswith("untrained"):
                self.answers[name][int(place)] = values.tolist()

    @property
    def lacking_evidence(self) -> int:
        return self.count - int(self._sums["evidenced"])
