"""A rival is a map's own weights in another order. It is as sharp, so only the order is judged.

Each is scored twice: by weight, as mass, and by order, as the AUROC of the weights' ranks.
"""

from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pandas as pd

from .measures import normalise
from .places import FOLDS, Grid, UsualValues
from .ranking import rank
from .salience_fit import SalienceFit

MEASURES = ("mass", "auroc")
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
    foils: np.ndarray | None = None  # 1, 2, ... on each passage that backs a wrong answer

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
        folds, weights = self.folds[block.ids], _normalised(block.weights)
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
        reordered, scores = Reordered(block.weights, block.evidence), {}
        for rival, orders in candidates.items():
            for number, order in enumerate(orders):
                scores |= {f"{rival}_{k}.{number}": x for k, x in reordered.by(order).items()}
        ascending = np.sort(block.evidence)
        for name, evidence in (("ceiling", ascending[:, ::-1]), ("floor", ascending)):
            scores |= {f"{name}_{k}": x for k, x in reordered.on(evidence).items()}
        if block.foils is not None:
            each = map(_against_foil, _normalised(block.weights), block.evidence, block.foils)
            scores["foil_mass"], scores["auroc_over_foil"] = np.array([*each]).T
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
        if (candidates := candidates_of(scores, column)).columns.empty:
            continue
        if column.startswith("untrained"):  # the seeds stay, for their spread
            scores = scores.assign(**{column: candidates.mean(axis=1, skipna=False)})
        else:
            best = candidates[candidates.sum().idxmax()]
            scores = scores.drop(columns=candidates.columns).assign(**{column: best})
    return scores


def candidates_of(scores: pd.DataFrame, column: str) -> pd.DataFrame:
    return scores.filter(regex=rf"^{column}\.\d+$")


class Reordered:
    """Scores of the weights, as if they lay on other segments. Arrays are [queries, segments]."""

    def __init__(self, weights: np.ndarray, evidence: np.ndarray) -> None:
        self._evidence, self._valid = evidence, np.ones(evidence.shape, bool)
        self._descending = np.sort(_normalised(weights))[:, ::-1]
        own, segments = rank(weights, evidence, self._valid), evidence.shape[1]
        self._centred_ranks = (segments - own.above - own.through) / 2
        total = evidence.sum(1, float)
        self._unscored = np.where(total > 0, 0, np.nan)
        self._pairs = np.where((total > 0) & (total < segments), total * (segments - total), np.nan)

    def by(self, order: np.ndarray) -> dict[str, np.ndarray]:
        """Segments that tie share their weights, so a flat order scores chance."""
        ranking = rank(np.nan_to_num(order), self._evidence, self._valid)
        lacking = np.where(np.isnan(order).all(1), np.nan, 0)
        return {name: x + lacking for name, x in self.on(ranking.shared_evidence).items()}

    def on(self, evidence_by_rank: np.ndarray) -> dict[str, np.ndarray]:
        # Mann and Whitney: the AUROC is linear in the sum of the evidence's ranks.
        return {
            "mass": np.vecdot(self._descending, evidence_by_rank) + self._unscored,
            "auroc": 0.5 + np.vecdot(self._centred_ranks, evidence_by_rank) / self._pairs,
        }


def _normalised(weights: np.ndarray) -> np.ndarray:
    return normalise(weights, np.ones(weights.shape, bool))


def _against_foil(
    weights: np.ndarray, evidence: np.ndarray, foils: np.ndarray
) -> tuple[float, float]:
    """Of the foil that is weighed most: its mass at the evidence's size, and the AUROC over it."""
    passages = [weights[foils == x] for x in np.unique(foils[foils > 0])]
    if not (passages and evidence.any()):
        return np.nan, np.nan
    foil = max(passages, key=np.mean)
    wins = (np.sign(weights[evidence > 0, None] - foil).mean(1) + 1) / 2
    return min(1, foil.mean() * evidence.sum()), np.average(wins, weights=evidence[evidence > 0])
