"""Score and judge whole sets of maps, a few examples at a time."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, lru_cache, partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..core.counts import counted
from ..core.errors import InputError
from ..datasets.maps.examples import MAX_MAPS, Examples
from .comparisons import compare_maps
from .heads import HeadScores
from .intervals import Measurement
from .interventions import COSTS, REMOVALS
from .judge import Trial, judge
from .measures import LOCALISATION, SPARSITY, score_queries
from .places import Grid
from .rivals import (
    RIVAL_METRICS,
    VALUES_PER_BLOCK,
    Block,
    Rivals,
    fit_sample,
    shuffled,
    with_one_of_each,
)
from .salience import of_pictures

Progress = Callable[[str, float, float], None]

KEPT_CUES = 2**21  # values, or 17 MB
CURVES = ("deletion", "insertion")
METRICS = (*LOCALISATION, *SPARSITY, *RIVAL_METRICS, "foil_mass", *COSTS, *REMOVALS, *CURVES)


class Map(NamedTuple):
    read: Callable[[int], np.ndarray]  # an example's [height, width]
    scored: np.ndarray  # [examples], whether it is scored on each
    about: dict[str, Any]  # for its summary, such as the `layer` and `head` of a chosen one
    untrained: Callable[[int], np.ndarray] | None = None  # [seeds, segments], or NaN


class Scored(NamedTuple):
    tables: dict[str, pd.DataFrame]  # by map, with a row for each example
    rivals: dict[str, Rivals]
    notes: list[str]


class Judged(NamedTuple):
    maps: dict[str, Map]
    scores: pd.DataFrame  # a row for each map and example
    heads: pd.DataFrame  # a row for each head, of the sets that have several
    summary: dict[str, Any]
    suspects: pd.DataFrame | None = None  # the regions outside the evidence that a model relies on


def judge_maps(examples: Examples, progress: Progress) -> Judged:
    maps, heads = _choose_maps(examples, progress)
    tables, _, notes = score_maps(examples, maps, progress)
    return judge_scores(examples, maps, tables, notes)._replace(heads=heads)


def choosing_part(groups: np.ndarray) -> np.ndarray:
    """Whether each example is in the half on which a head is chosen."""
    return shuffled(groups) % 2 == 1


def score_maps(examples: Examples, maps: Mapping[str, Map], progress: Progress) -> Scored:
    """Reads a sample of the examples for the rivals to learn from, and then scores them all."""
    rivals, samples = {name: Rivals(examples.groups) for name in maps}, {}
    for name, own in maps.items():
        samples[name] = own._replace(scored=own.scored.copy(), untrained=None)
        samples[name].scored[own.scored] = fit_sample(own.scored.sum())
    cues = _KeptCues(examples)
    for name, block in _blocks(examples, samples, cues, Counter(), partial(progress, "rivals")):
        rivals[name].observe(block)
    parts, faults, columns = defaultdict(list), Counter[tuple[str, str]](), {}
    for name, block in _blocks(examples, maps, cues, faults, partial(progress, "examples")):
        scores = score_queries(block.weights, block.evidence) | rivals[name].score(block)
        parts[name].append(np.column_stack([block.ids, *scores.values()]))  # tables would be heavy
        columns[name] = ["id", *scores]
    tables = {}
    for name in maps:
        if not parts[name]:
            raise InputError(f"{name}: none of its maps is finite, so nothing can be scored.")
        table = pd.DataFrame(np.concatenate(parts[name]), columns=columns[name])
        tables[name] = with_one_of_each(table.astype({"id": int}).sort_values("id"))
    notes = [f"{name}: {counted(count, fault)}." for (name, fault), count in faults.items()]
    return Scored(tables, rivals, notes)


def judge_scores(
    examples: Examples,
    maps: dict[str, Map],
    tables: Mapping[str, pd.DataFrame],
    notes: Sequence[str] = (),
    trials: Mapping[str, Trial] | None = None,
) -> Judged:
    """Each table has a row for each example, under its `id`, and may have a `seed`."""
    names, trials = np.array(examples.names, object), trials or dict.fromkeys(maps, Trial())
    front, named, entries = ["map", "id", "name", "group"], {}, {}
    for name, table in tables.items():
        table = table.assign(map=name, name=names[table["id"]], group=examples.groups[table["id"]])
        named[name] = table = table.assign(seed=table.get("seed", 0))
        own = table.loc[maps[name].scored[table["id"]]]
        counts = {"n": len(own), "excluded": int(own["mass"].isna().sum())}
        columns = {x: table[x].to_numpy() for x in ("seed", "group", *METRICS) if x in table}
        estimates = {x: Measurement.of(columns, x).estimate() for x in METRICS if x in table}
        entries[name] = counts | estimates | judge(table, trials[name]).as_json() | maps[name].about
    summary = {
        "n": len(examples.names),
        "maps": entries,
        "best": _best(entries, named, trials),
        "differences": compare_maps(named) if len(maps) <= MAX_MAPS else [],
        "notes": [*examples.notes, *notes],
    }
    parts = (x.loc[maps[name].scored[x["id"]]] for name, x in named.items())
    scores = pd.concat(parts, ignore_index=True).drop(columns="seed")
    return Judged(maps, scores[[*front, *scores.columns.drop(front)]], pd.DataFrame(), summary)


def _best(
    entries: Mapping[str, Any], tables: Mapping[str, pd.DataFrame], trials: Mapping[str, Trial]
) -> dict[str, Any] | None:
    """The map for a headline. It is the best of several, so it is judged again with Bonferroni."""
    for question in ("learned", "points"):
        if found := {k: x for k, x in entries.items() if x["verdicts"][question]}:
            ranks = {
                name: (x["verdicts"][question] == "yes", x["sizes"][question]["mean"])
                for name, x in found.items()
            }
            name = max(found, key=ranks.__getitem__)
            stricter = replace(trials[name], alpha=trials[name].alpha / len(found))
            word, size, _ = judge(tables[name], stricter).verdicts[question]
            return {"map": name, "of": len(found), "key": question, "verdict": word, "size": size}
    return None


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


def cues_of(examples: Examples, example: int) -> Callable[[Grid], np.ndarray | None]:
    """What stands out in an example's picture or words: a grid -> [cues, segments]."""
    if examples.picture:
        picture = examples.picture(example, examples.evidence(example))
        return cache(lambda grid: np.array(of_pictures(picture, grid)))
    cues = np.array(examples.salience(example)) if examples.salience else None
    return lambda _: cues


class _KeptCues:
    """Keeps the first examples' cues, so that their pictures are read only once."""

    def __init__(self, examples: Examples) -> None:
        self._of = lru_cache(1)(partial(cues_of, examples))
        self._kept: dict[tuple[int, Grid], np.ndarray] = {}
        self._room = KEPT_CUES

    def read(self, example: int, grid: Grid) -> np.ndarray | None:
        if (example, grid) in self._kept:
            return self._kept[example, grid]
        if (cues := self._of(example)(grid)) is not None and cues.size <= self._room:
            self._kept[example, grid], self._room = cues, self._room - cues.size
        return cues


def _blocks(
    examples: Examples,
    maps: Mapping[str, Map],
    cues: _KeptCues,
    faults: Counter[tuple[str, str]],
    progress: Callable[[float, float], None],
) -> Iterator[tuple[str, Block]]:
    """Each example is read once, for all the maps."""
    waiting, held = defaultdict(list), 0
    wanted = np.flatnonzero(np.any([x.scored for x in maps.values()], 0)).tolist()
    for done, example in enumerate(wanted, 1):
        evidence = cache(examples.evidence(example).on)
        foils = examples.foil(example) if examples.foil else None
        for name, own in ((k, x) for k, x in maps.items() if x.scored[example]):
            weights = own.read(example)
            if not np.isfinite(weights).all():
                faults[name, "map[s] [is|are] not finite, and [is|are] left out"] += 1
                continue
            if not weights.any():
                faults[name, "map[s] [is|are] all zero, and [counts|count] as flat"] += 1
            grid = weights.shape[0], weights.shape[1]
            untrained = own.untrained(example) if own.untrained else None
            row = example, weights.ravel(), evidence(grid), cues.read(example, grid)
            waiting[name, grid].append((*row, untrained, foils))
            held += weights.size
        if held >= VALUES_PER_BLOCK or done == len(wanted):
            for (name, grid), rows in waiting.items():
                columns = zip(*rows, strict=True)
                ids, *arrays = (None if x[0] is None else np.array(x) for x in columns)
                yield name, Block(ids, grid, *arrays)  # type: ignore[arg-type]
            waiting, held = defaultdict(list), 0
            progress(done, len(wanted))
