"""A rival is a map's own weights in another order. It is as sharp, so only the order is judged.

Each is scored twice: by its `mass`, and by its `rank_mass`, for which each weight is replaced by
one that depends on its rank alone.
"""

from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .measures import normalise
from .places import FOLDS, Grid, UsualValues
from .ranking import rank, sort_cells
from .salience_fit import SalienceFit

MEASURES = ("mass", "rank_mass")
RIVAL_METRICS = ("place_mass", "salience_mass", "untrained_mass", "ceiling_mass")
FIT_SAMPLE = 1000  # queries, from which place and salience are learned
VALUES_PER_BLOCK = 2**17


class Block(NamedTuple):
    """Some queries of one map that share a grid. Arrays are [queries, segments], unpadded."""

    ids: np.ndarray  # [queries], their places among all of the map's
    grid: Grid
    weights: np.ndarray
    evidence: np.ndarray
    cues: np.ndarray | None = None  # [queries, cues, segments], what stands out in the input
    untrained: np.ndarray | None = None  # [queries, seeds, segments], NaN outside its sample
    foils: np.ndarray | None = None  # 1, 2, ... on the evidence for each wrong answer

    def take(self, rows: np.ndarray) -> "Block":
        return Block(*(x[rows] if isinstance(x, np.ndarray) else x for x in self))  # type: ignore


def shuffled(groups: np.ndarray) -> np.ndarray:
    """Numbers the groups anew, in a random order that depends on their count alone."""
    return np.random.default_rng(0).permutation(groups.max() + 1)[groups]


def fit_sample(count: int) -> np.ndarray:
    """Whether each of so many queries is among those that the rivals learn from."""
    chosen = np.zeros(count, bool)
    chosen[np.linspace(0, count - 1, min(count, FIT_SAMPLE)).astype(int)] = True
    return chosen


class Rivals:
    """The rivals of one map. They `observe` a sample of its queries, and then `score` them all.

    What they learn from one fold of the groups is used only on the other folds.
    """

    def __init__(self, groups: np.ndarray) -> None:
        self.folds = shuffled(groups) % FOLDS  # by id
        self._has_others = len(np.unique(groups)) > 1
        self._evidence, self._weights, self._fit = UsualValues(), UsualValues(), SalienceFit()
        # Sums in another order round differently, which must not break a tie.
        self._places = lru_cache(8)(lambda x: [y.round(9) for y in self._evidence.orders(x)])
        self._habits = lru_cache(8)(self._weights.orders)

    def observe(self, block: Block) -> None:
        block = block.take(np.flatnonzero(block.evidence.any(1)))
        if not len(block.ids):
            return
        folds, weights = self.folds[block.ids], normalise(block.weights)
        self._evidence.add(block.evidence, block.grid, folds)
        self._weights.add(weights / weights.max(1, keepdims=True), block.grid, folds)
        if block.cues is not None:
            self._fit.add(block.cues, block.evidence, block.grid, folds)

    def salience(self, cues: np.ndarray, grid: Grid, folds: np.ndarray) -> np.ndarray:
        """The fitted order of each query, [queries, segments]."""
        return self._fit.order(cues, grid, folds, self._places)

    def score(self, block: Block) -> dict[str, np.ndarray]:
        """`<rival>_<measure>` for each query, with `.<n>` after it where a rival has several."""
        candidates: dict[str, Iterable[np.ndarray]] = {}
        if self._has_others:
            # A map that ignores its input ties with its own mean, however few the examples are.
            usual = *self._places(block.grid), *self._habits(block.grid)
            candidates["place"] = (x[self.folds[block.ids]] for x in usual)
        if block.cues is not None:
            fitted = self.salience(block.cues, block.grid, self.folds[block.ids])
            candidates["salience"] = fitted, *block.cues.swapaxes(0, 1)
        if block.untrained is not None:
            candidates["untrained"] = block.untrained.swapaxes(0, 1)
        evidence = block.evidence
        weights = {
            "mass": normalise(block.weights),
            "rank_mass": by_rank(block.weights, evidence),
        }
        descending = {name: np.sort(x)[:, ::-1] for name, x in weights.items()}
        unscored = np.where(evidence.any(1), 0, np.nan)
        scores = {"rank_mass": np.vecdot(weights["rank_mass"], evidence) + unscored}

        def add(name: str, evidence_by_rank: np.ndarray, number: str = "") -> None:
            for measure, own in descending.items():
                scores[f"{name}_{measure}{number}"] = np.vecdot(own, evidence_by_rank) + unscored

        for rival, orders in candidates.items():
            for number, order in enumerate(orders):
                # Segments that tie share their weights, so a flat order scores chance.
                is_missing = np.isnan(order)
                ranked, ties = rank(np.where(is_missing, 0, order), evidence)
                add(rival, np.where(is_missing, np.nan, ties.mean(ranked)), f".{number}")
        add("floor", ascending := np.sort(evidence))
        add("ceiling", ascending[:, ::-1])
        if block.foils is not None:
            for measure, own in weights.items():
                scores[f"foil_{measure}"] = np.array([*map(_on_foil, own, block.foils)]) + unscored
        return scores


def score_rivals(rivals: Rivals, blocks: Callable[[], Iterable[Block]]) -> pd.DataFrame:
    """For queries that are all in memory: a row for each, under its id."""
    sample = fit_sample(len(rivals.folds))
    for block in blocks():
        rivals.observe(block.take(sample[block.ids]))
    tables = [pd.DataFrame(rivals.score(block), block.ids) for block in blocks()]
    return with_one_of_each(pd.concat(tables).sort_index())


def with_one_of_each(scores: pd.DataFrame) -> pd.DataFrame:
    """Place and salience are whichever candidate does best, and untrained is its seeds' mean."""
    for column in (f"{x}_{y}" for x in ("place", "salience", "untrained") for y in MEASURES):
        if not (names := candidates_of(scores, column)):
            continue
        candidates = scores[names]
        if column.startswith("untrained"):  # the seeds stay, for their spread
            scores = scores.assign(**{column: candidates.mean(axis=1, skipna=False)})
        else:
            best = candidates[candidates.sum().idxmax()]
            scores = scores.drop(columns=names).assign(**{column: best})
    return scores


def candidates_of(columns: Iterable[Any], column: str) -> list[str]:
    return [x for x in columns if str(x).startswith(f"{column}.")]


def by_rank(weights: np.ndarray, evidence: np.ndarray) -> np.ndarray:
    """Weights that keep only the order and its ties: 1 / (the rank from 0 + the evidence's size).

    For one word of evidence this is the reciprocal rank. With plain ranks, a rival that put that
    word second of a hundred would leave a perfect map nothing to win.
    """
    cells, ties = sort_cells(weights)
    scores = 1 / (np.arange(weights.shape[1]) + evidence.sum(1, float, keepdims=True).clip(min=1))
    placed = np.empty(weights.size)
    placed[cells] = ties.mean(scores) / scores.sum(1, keepdims=True)
    return placed.reshape(weights.shape)


def _on_foil(weights: np.ndarray, foils: np.ndarray) -> float:
    """The mass on the evidence for that wrong answer which gets most."""
    return np.bincount(foils, weights)[1:].max() if foils.any() else np.nan
