"""Cut an audit into slices, and collect what they find. The maps are kept on disk."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cache, lru_cache, partial
from itertools import islice
from typing import IO, TypeVar

import numpy as np
import pandas as pd
import torch

from ..metrics.heads import HeadScores
from ..metrics.map_sets import Progress, choosing_part
from .layers import Head
from .map_slices import BatchMaps, MapSlice, Prediction
from .methods import Methods, Need
from .queries import Batches, QuerySet
from .slices import SLICE, RoundingSlice, Slice, in_slices
from .worker import Runner

Found = TypeVar("Found")
Cut = Callable[[Sequence[int]], Callable[..., Slice[Found]]]  # all of a slice but its batches

LOOKS = (64, 128, 256)  # the sizes of the sample that is edited, while a verdict is unclear
UNTRAINED_SEEDS = 5
ROUNDED = 8  # examples, on which bfloat16 is tried


class Spool:
    """Keep maps in a file, so that memory does not grow with their number.

    A map is found by its name, its example, and the seed of an untrained model if it is of one.
    """

    def __init__(self, file: IO[bytes], count: int, grid: Callable[[int], tuple[int, int]]) -> None:
        self._file, self._grid = file, grid
        self._starts = cache(lambda name, seed: np.full(count, -1))

    def write(self, name: str, example: int, weights: np.ndarray, seed: int | None = None) -> None:
        self._starts(name, seed)[example] = self._file.seek(0, 2)
        self._file.write(weights.astype(np.float32).tobytes())

    def read(self, name: str, example: int, seed: int | None = None) -> np.ndarray:
        self._file.seek(self._starts(name, seed)[example])
        rows, columns = self._grid(example)
        return np.frombuffer(self._file.read(4 * rows * columns), np.float32).reshape(rows, columns)

    def has(self, name: str, seed: int | None = None) -> np.ndarray:
        return self._starts(name, seed) >= 0


class Collector:
    """The examples that choose the best head go first, so only that head's maps need be kept."""

    def __init__(
        self,
        queries: QuerySet,
        methods: Methods,
        runner: Runner,
        file: IO[bytes],
        progress: Progress,
    ) -> None:
        self.queries, self.methods, self._runner, self._progress = (
            queries,
            methods,
            runner,
            progress,
        )
        self.count, self.choosing = len(queries.lengths), choosing_part(queries.examples.groups)
        self.spool = Spool(file, self.count, queries.grid)
        self.not_finite, self.signed = Counter[str](), Counter[str]()  # maps
        self.predictions: dict[int, Prediction] = {}
        self.value_sums: dict[int, np.ndarray] = defaultdict(partial(np.zeros, ()))  # by layer
        self.lacking_evidence = self.count  # examples
        self.best: int | None = None
        self.is_rough = self._is_rough_untrained = False  # whether such passes are in bfloat16
        # The sample is asked for again and again, and reading pictures is slow.
        self._batches = lru_cache(2 * LOOKS[0] // SLICE)(lambda batches, part: [*batches(part)])

    def read_maps(self) -> pd.DataFrame:
        """Make every map of every example, and give the table of heads."""
        scores, special = HeadScores(self.queries.heads), np.zeros(len(self.queries.heads))
        methods, done = {name: x.for_workers() for name, x in self.methods.items()}, 0
        for choosing in (True, False):
            cut = partial(MapSlice, parts=methods, choosing=choosing, best=self.best)
            examples = np.flatnonzero(self.choosing == choosing)
            for part, batches in self._run(examples, lambda _, cut=cut: cut):
                for found in batches:
                    scores.totals += found.head_totals
                    special += found.special
                    self._keep(found)
                self._progress("maps", done := done + len(part), self.count)
            self.best = scores.best()
        return scores.table().assign(special=special / self.count)

    def try_rough_passes(self, sample: np.ndarray, with_untrained: bool) -> None:
        """Use them if a few examples show that they may be. A large model is not loaded for it."""
        if self.queries.model.dtype != torch.float32 or self.queries.model.makes_way:
            return
        self.is_rough = all(self.gather(sample[:ROUNDED], lambda _: RoundingSlice))
        if self.is_rough and with_untrained:
            cut = partial(RoundingSlice, seed=0)
            self._is_rough_untrained = all(self.gather(sample[:ROUNDED], lambda _: cut))

    def read_untrained_maps(self, sample: np.ndarray) -> None:
        """Each untrained model chooses its own best head, since the best of many beats any one."""
        methods = {name: self.methods[name].for_workers() for name in self.made}
        chooses = self.choosing & any(Need.BEST_HEAD in x.needs for x in methods.values())
        chooses = np.random.default_rng(0).permutation(np.flatnonzero(chooses))
        for seed in range(UNTRAINED_SEEDS):
            scores, cut = HeadScores(self.queries.heads), partial(self._cut_untrained, seed)
            for found in self.gather(chooses[: (len(sample) + 1) // 2], partial(cut, {}, None)):
                scores.totals += found.head_totals
            for found in self.gather(sample, partial(cut, methods, scores.best())):
                for name, maps in found.by_part.items():
                    for example, weights in maps.items():
                        self.spool.write(name, example, np.nan_to_num(weights).clip(min=0), seed)
            self._progress("untrained models", seed + 1, UNTRAINED_SEEDS)

    def untrained(self, name: str, example: int) -> np.ndarray:
        """Give the untrained models' maps, [seeds, segments], which are NaN outside the sample."""
        maps = np.full((UNTRAINED_SEEDS, *self.queries.grid(example)), np.nan, np.float32)
        for seed in range(UNTRAINED_SEEDS):
            if self.spool.has(name, seed)[example]:
                maps[seed] = self.spool.read(name, example, seed)
        return maps.reshape(UNTRAINED_SEEDS, -1)

    @property
    def made(self) -> list[str]:
        return [name for name in self.methods if self.spool.has(name).any()]

    def head_of(self, name: str) -> Head | None:
        """Give the heads that apply a map's weights, if it is the model's own attention."""
        applied_by = self.methods[name].applied_by
        return applied_by and applied_by(self.queries.heads, self.best or 0)

    def choose_samples(self, size: int | None) -> list[np.ndarray]:
        """Each sample holds the one before, and starts with examples that chose no head."""
        order = np.random.default_rng(0).permutation(self.count)
        evidence, sizes = self.queries.examples.evidence, [size] if size else LOOKS
        order = order[np.argsort(self.choosing[order], kind="stable")].tolist()
        with_evidence = (x for x in order if evidence(x).on(self.queries.grid(x)).any())
        largest = np.fromiter(islice(with_evidence, sizes[-1]), int)
        return [largest[:x] for x in sorted({min(x, len(largest)) for x in sizes})]

    def gather(
        self, examples: np.ndarray, cut: Cut[Found], label: str = "", batches: Batches | None = None
    ) -> Iterator[Found]:
        """Run the slices of those examples, and give what was found in each batch."""
        done = 0
        for part, found in self._run(examples, cut, batches):
            yield from found
            if label:
                self._progress(label, done := done + len(part), len(examples))

    def _run(
        self, examples: np.ndarray, cut: Cut[Found], batches: Batches | None = None
    ) -> Iterator[tuple[tuple[int, ...], list[Found]]]:
        parts = in_slices(examples, self.queries)
        slices = (cut(x)(batches=self._batches(batches or self.queries.batches, x)) for x in parts)
        return zip(parts, self._runner(slices), strict=True)

    def _cut_untrained(
        self, seed: int, methods: Methods, best: int | None, part: Sequence[int]
    ) -> partial[MapSlice]:
        explained = {x: self.predictions[x].explained for x in part if x in self.predictions}
        return partial(
            MapSlice,
            parts=methods,
            is_rough=self._is_rough_untrained,
            choosing=not methods,
            best=best,
            seed=seed,
            explained=explained,
        )

    def _keep(self, found: BatchMaps) -> None:
        self.predictions |= found.predictions
        self.lacking_evidence -= found.with_evidence
        for layer, sums in found.value_sums.items():
            self.value_sums[layer] = self.value_sums[layer] + sums
        for name, maps in found.by_part.items():
            for example, weights in maps.items():
                if not np.isfinite(weights).all():
                    self.not_finite[name] += 1
                    continue
                self.signed[name] += bool((weights < 0).any())
                self.spool.write(name, example, weights.clip(min=0))
