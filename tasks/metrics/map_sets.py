"""Score and judge whole sets of maps, a few examples at a time."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from functools import cache, partial
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..core.errors import InputError
from ..datasets.evidence import evidence_from_mask
from ..datasets.maps.examples import Examples
from ..datasets.maps.masks import spread_over
from .comparisons import significance
from .heads import HeadScores
from .intervals import Measurement
from .judge import judge
from .measures import LOCALISATION, SPARSITY, score_queries
from .rivals import RIVAL_METRICS, rival_masses, with_best_salience
from .salience import of_pictures

Grid = tuple[int, int]
Progress = Callable[[str, float, float], None]

METRICS = (*LOCALISATION, *SPARSITY, *RIVAL_METRICS)
COMPARED = ("mass", "ft", "average_precision")
FOLDS, PLACE_SAMPLE = 10, 2000
CANVAS = 112  # cells along an axis on which the maps differ in size
VALUES_PER_BLOCK = 2**17


class Map(NamedTuple):
    read: Callable[[int], np.ndarray]  # an example's [height, width]
    scored: np.ndarray  # [examples], whether it is scored on each
    about: dict[str, Any]  # for its summary, such as the `layer` and `head` of a chosen one
    untrained: Callable[[int], np.ndarray] | None = None  # that rival's order
    measured: Mapping[str, np.ndarray] = {}  # [examples], what the model gave, such as `cost`


class Judged(NamedTuple):
    maps: dict[str, Map]
    scores: pd.DataFrame  # a row for each map and example
    heads: pd.DataFrame  # a row for each head, of the sets that have several
    summary: dict[str, Any]


def judge_maps(examples: Examples, progress: Progress) -> Judged:
    return judge_chosen(examples, *_choose_maps(examples, progress), progress)


def choosing_part(groups: np.ndarray) -> np.ndarray:
    """Whether each example is in the half on which a head is chosen."""
    return _lots(groups) % 2 == 1


def _lots(groups: np.ndarray) -> np.ndarray:
    return np.random.default_rng(0).permutation(groups.max() + 1)[groups]


def judge_chosen(
    examples: Examples, maps: dict[str, Map], heads: pd.DataFrame, progress: Progress
) -> Judged:
    places = Places(examples, maps, _lots(examples.groups) % FOLDS)
    scores, notes = _score(examples, maps, places, progress)
    tables = {name: scores.loc[scores["map"] == name].assign(seed=0) for name in maps}
    summary = {
        "n": len(examples.names),
        "maps": {name: _summarise(tables[name], x) | x.about for name, x in maps.items()},
        "differences": _differences(tables),
        "notes": [*examples.notes, *notes],
    }
    return Judged(maps, scores, heads, summary)


def _choose_maps(examples: Examples, progress: Progress) -> tuple[dict[str, Map], pd.DataFrame]:
    """A set with heads gives two maps. Its best is chosen on one part, and scored on the other."""
    maps, tables, every = {}, [], np.ones(len(examples.names), bool)
    choosing = choosing_part(examples.groups)
    with_heads = [name for name, read in examples.maps.items() if read(0)[..., 0, 0].size > 1]
    for name, read in examples.maps.items():
        read = partial(_like_the_first, read, read(0).shape[:2], name, examples)
        prefix = f"{name}: " * (
            len(with_heads) > 1 or bool({"last", "best-head"} & {*examples.maps})
        )
        last = Map(lambda n, read=read: read(n)[-1].mean(0), every, {})
        maps[f"{prefix}last" if name in with_heads else name] = last
        if name in with_heads:
            scores = _score_heads(examples, read, choosing, partial(progress, f"heads of {name}"))
            tables.append(scores.table().assign(map=name))
            if (place := scores.best()) is not None:
                layer, head = scores.heads[place]
                best = Map(lambda n, f=read, at=(layer, head): f(n)[at], ~choosing, {})
                maps[f"{prefix}best-head"] = best._replace(about={"layer": layer, "head": head})
    return maps, pd.concat(tables, ignore_index=True) if tables else pd.DataFrame()


def _like_the_first(
    read: Callable[[int], np.ndarray], shape: tuple[int, ...], name: str, examples: Examples, n: int
) -> np.ndarray:
    if (weights := read(n)).shape[:2] != shape:
        found = f"{[*weights.shape[:2]]} layers and heads, and the first has {[*shape]}"
        raise InputError(f"{name}, example {examples.names[n]}: has {found}.")
    return weights


def _score_heads(
    examples: Examples,
    read: Callable[[int], np.ndarray],
    choosing: np.ndarray,
    progress: Callable[[float, float], None],
) -> HeadScores:
    scores = HeadScores([*np.ndindex(read(0).shape[:2])])
    for example, part in enumerate(choosing):
        weights = read(example)
        evidence = examples.evidence(example).on(weights.shape[-2:])
        scores.add(weights.reshape(len(scores.heads), -1), evidence, part)
        progress(example + 1, len(choosing))
    return scores


class Places:
    """Where evidence usually lies. An example's own fold has no part in its order."""

    def __init__(self, examples: Examples, maps: dict[str, Map], folds: np.ndarray) -> None:
        count, self.folds = len(examples.names), folds
        self.canvases: dict[str, Grid] = {}
        for name, own in maps.items():
            scored = np.flatnonzero(own.scored)
            sides = np.array([own.read(n).shape for n in scored[spread_over(len(scored), 9)]]).T
            rows, columns = (int(x[0]) if (x == x[0]).all() else CANVAS for x in sides)
            self.canvases[name] = rows, columns
        self.sums = {grid: np.zeros((FOLDS, *grid), np.float32) for grid in self.canvases.values()}
        for example in spread_over(count, PLACE_SAMPLE):
            marked = examples.evidence(example)
            for grid, sums in self.sums.items():
                sums[folds[example]] += marked.on(grid).reshape(grid)
        self._others = cache(self._sum_of_others)

    def order(self, name: str, example: int, grid: Grid) -> np.ndarray:
        return evidence_from_mask(self._others(self.canvases[name], self.folds[example]), grid)

    def _sum_of_others(self, canvas: Grid, fold: int) -> np.ndarray:
        others = np.delete(self.sums[canvas], fold, 0).sum(0)
        return others / (others.max() or 1)


def _score(
    examples: Examples, maps: dict[str, Map], places: Places, progress: Progress
) -> tuple[pd.DataFrame, list[str]]:
    parts, faults, columns = defaultdict(list), defaultdict(int), []
    for (name, _), rows in _blocks(examples, maps, places, faults, progress):
        rivals = {key: np.array([row[key] for row in rows]) for key in rows[0]}
        ids, attention, evidence = map(rivals.pop, ("id", "attention", "evidence"))
        scores = score_queries(attention, evidence)
        scores |= rival_masses(attention, evidence, np.ones(attention.shape, bool), rivals)
        parts[name].append(np.column_stack([ids, *scores.values()]))  # a table each would be heavy
        columns = ["id", *scores]
    tables = []
    for name in maps:
        if not parts[name]:
            raise InputError(f"{name}: none of its maps is finite, so nothing can be scored.")
        table = pd.DataFrame(np.concatenate(parts[name]), columns=columns)
        table = with_best_salience(table.astype({"id": int}).sort_values("id"))
        names, groups = np.array(examples.names, object)[table["id"]], examples.groups[table["id"]]
        measured = {key: x[table["id"]] for key, x in maps[name].measured.items()}
        tables.append(table.assign(map=name, name=names, group=groups, **measured))
    scores = pd.concat(tables, ignore_index=True)
    if examples.groups.max() == 0:
        scores = scores.drop(columns="place_mass")
    front = ["map", "id", "name", "group"]
    notes = [f"{name}: {count:,} map(s) {fault}." for (name, fault), count in faults.items()]
    return scores[[*front, *scores.columns.drop(front)]], notes


def _blocks(
    examples: Examples,
    maps: dict[str, Map],
    places: Places,
    faults: dict[tuple[str, str], int],
    progress: Progress,
) -> Iterator[tuple[tuple[str, Grid], list[dict[str, Any]]]]:
    """Rows of one map and one grid: the example, weights, evidence and each rival's order."""
    waiting, held = defaultdict(list), 0
    for example in range(len(examples.names)):
        marked = examples.evidence(example)
        picture = examples.picture(example, marked) if examples.picture else None
        orders = examples.salience(example) if examples.salience else []

        @cache
        def on(grid: Grid, marked: Any = marked, picture: Any = picture) -> list[np.ndarray]:
            return [marked.on(grid), *([] if picture is None else of_pictures(picture, grid))]

        for name, own in ((k, x) for k, x in maps.items() if x.scored[example]):
            weights = own.read(example)
            if not np.isfinite(weights).all():
                faults[name, "are not finite, and are left out"] += 1
                continue
            if not weights.any():
                faults[name, "are all zero, and count as flat"] += 1
            grid = weights.shape[0], weights.shape[1]
            evidence, *salience = on(grid) + orders
            row = {"id": example, "attention": weights.ravel(), "evidence": evidence}
            row["place"] = places.order(name, example, grid)
            row |= {f"salience{n}": x for n, x in enumerate(salience)}
            if own.untrained:
                row["untrained"] = own.untrained(example).ravel()
            waiting[name, grid].append(row)
            held += weights.size
        if held >= VALUES_PER_BLOCK:
            yield from waiting.items()
            waiting, held = defaultdict(list), 0
            progress("examples", example + 1, len(examples.names))
    yield from waiting.items()


def _summarise(table: pd.DataFrame, own: Map) -> dict[str, Any]:
    counts = {"n": len(table), "excluded": int(table["mass"].isna().sum())}
    metrics = (x for x in (*METRICS, *own.measured) if x in table)
    estimates = {x: Measurement.of(table, x).estimate() for x in metrics}
    return counts | estimates | judge(table)


def _differences(tables: dict[str, pd.DataFrame]) -> list[dict[str, Any]]:
    """Every pair of maps, on the examples that both have. A metric's pairs are one family."""
    pairs, found = [*combinations(tables, 2)], []
    for metric in COMPARED:
        family = {}
        for pair in pairs:
            own, other = (tables[name].dropna(subset=metric) for name in pair)
            own, other = (
                own.loc[own["id"].isin(other["id"])],
                other.loc[other["id"].isin(own["id"])],
            )
            family[str(pair)] = Measurement.of(own, metric) - Measurement.of(other, metric)
        tested = significance(family, least_seeds=1).values()
        for (first, second), entry in zip(pairs, tested, strict=True):
            del entry["pairs"]
            found.append({"map": first, "less": second, "metric": metric, **entry})
    return found
