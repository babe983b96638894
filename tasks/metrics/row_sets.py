"""Judge tables of flat rows. Each row is a map that is one cell high."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..core.errors import InputError
from ..core.names import within_their_folder
from ..datasets.evidence import evidence_from_mask
from ..datasets.maps.columns import plain
from ..datasets.maps.examples import Examples
from ..datasets.maps.groups import Groups, given_groups, join_groups, numbered
from ..datasets.maps.masks import EvidenceMask
from ..datasets.maps.rows import Maps, rows_by_length
from .map_sets import Judged, Map, judge_scores
from .maps import real_rows, score_rows
from .rivals import VALUES_PER_BLOCK, Block, Rivals, score_rivals

MOST_PARTS = 200  # that are judged apart


class Rows(NamedTuple):
    """Without padding, and without the rows that were nothing else."""

    kept: np.ndarray  # their numbers in the file
    lengths: np.ndarray
    starts: np.ndarray
    attention: np.ndarray  # end to end
    evidence: np.ndarray

    @classmethod
    def of(cls, maps: Maps) -> "Rows":
        lengths, attention, evidence = real_rows(maps)
        kept = np.flatnonzero(lengths)
        starts = lengths.cumsum() - lengths
        return cls(kept, lengths[kept], starts[kept], attention, evidence.clip(0, 1))

    def read(self, values: np.ndarray, row: int) -> np.ndarray:
        return values[None, self.starts[row] : self.starts[row] + self.lengths[row]].astype(float)

    def blocks(self, rows: np.ndarray) -> Iterator[Block]:
        for alike in rows_by_length(self.lengths[rows]):
            length = int(self.lengths[rows[alike[0]]])
            count = min(len(alike), 1 + len(alike) * length // VALUES_PER_BLOCK)
            for ids in np.array_split(alike, count):
                cells = self.starts[rows[ids], None] + np.arange(length)
                yield Block(ids, (1, length), self.attention[cells], self.evidence[cells] * 1.0)


def judge_rows(
    tables: Mapping[str, Maps],
    by: Sequence[str] = (),
    groups: Groups | None = None,
    scored_rows: Mapping[str, pd.DataFrame] | None = None,
) -> tuple[Examples, Judged]:
    """Each table is a map, or with `by`, each part of it. A `variant` is always a part of its own.

    Rows of one `seed` are one run, and the intervals count the runs' spread. `scored_rows` has
    what `score_rows` gave for each table, if the caller has that already.
    """
    read = {name: Rows.of(maps) for name, maps in tables.items()}
    first, model = next(iter(read.items()))
    for name, rows in read.items():
        is_alike = all(map(np.array_equal, rows[:2], model[:2]))
        if not (is_alike and np.allclose(rows.evidence, model.evidence, atol=1e-3)):
            raise InputError(f"{name}: its evidence is not that of {first}, row for row.")
    examples, maps, judged = _as_examples(tables[first], model, by, groups, len(tables) > 1), {}, {}
    for file, rows in read.items():
        columns = _kept_columns(tables[file], rows)
        scores = scored_rows[file] if scored_rows else score_rows(tables[file])
        seeds = numbered(columns.get("seed", [0] * len(rows.kept)))
        keys = _apart_by(columns, by)
        for key, part in _parts(columns, keys, len(rows.kept)).items():
            values = dict(zip(keys, key, strict=True))
            titles = [file] * (len(tables) > 1 or not keys) + [
                f"{k}={x}" for k, x in values.items()
            ]
            name, scored = ", ".join(titles), np.zeros(len(rows.kept), bool)
            scored[part] = True
            about = {"by": values} if keys else {}
            maps[name] = Map(partial(rows.read, rows.attention), scored, about)
            runs = (part[seeds[part] == x] for x in np.unique(seeds[part]))
            rivals = pd.concat(_score_run(rows, x, examples.groups) for x in runs).sort_index()
            own = scores.iloc[part].set_axis(part).join(rivals)
            judged[name] = own.assign(id=part, seed=seeds[part])
    return examples, judge_scores(examples, maps, judged)


def count_parts(maps: Maps, by: Sequence[str]) -> int:
    keys = _apart_by(maps.columns, by)
    return len({*zip(*(maps.columns[x] for x in keys), strict=True)}) or 1


def _apart_by(columns: Mapping[str, list[Any]], by: Sequence[str]) -> list[str]:
    has_variants = len({*columns.get("variant", ())}) > 1
    is_named = any(columns[x] == columns.get("variant") for x in by)
    return [*["variant"] * (has_variants and not is_named), *by]


def _parts(
    columns: Mapping[str, list[Any]], keys: Sequence[str], count: int
) -> dict[tuple[Any, ...], np.ndarray]:
    parts = defaultdict(list)
    for row in range(count):
        parts[*(columns[x][row] for x in keys),].append(row)
    return {key: np.array(rows) for key, rows in parts.items()}


def _score_run(rows: Rows, run: np.ndarray, groups: np.ndarray) -> pd.DataFrame:
    return score_rivals(Rivals(groups[run]), partial(rows.blocks, run)).set_axis(run)


def _kept_columns(maps: Maps, rows: Rows) -> dict[str, list[Any]]:
    return {name: [values[x] for x in rows.kept] for name, values in maps.columns.items()}


def _as_examples(
    maps: Maps, rows: Rows, by: Sequence[str], groups: Groups | None, is_matched: bool
) -> Examples:
    columns = _kept_columns(maps, rows)
    whole = [x for x in ("group", "id") if None not in columns.get(x, [None])]
    whole = [x for x in whole if x == "id" or x not in map(plain, by)]  # it names kinds of rows
    names = [*map(str, columns["id"] if "id" in whole else rows.kept)]
    numbers = numbered(columns[whole[0]] if whole else names)
    notes = [
        f"Rows of one {whole[0]} count as one example." if whole else "Each row is an example."
    ]
    if groups is not None:
        numbers, more = join_groups(given_groups(groups, names), numbers, names)
        notes = more[-1:]
    return Examples(
        names=within_their_folder(names),
        maps={},
        evidence=lambda n: EvidenceMask(
            None, partial(evidence_from_mask, rows.read(rows.evidence, n))
        ),
        groups=numbers,
        columns=columns,
        notes=notes + ["The files are matched row by row."] * is_matched,
    )
