"""The word table: which categories a word or a phrase may mean."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from ....core.errors import InputError, unknown
from ....core.files import read_limited
from ....datasets.tables import SEPARATORS, open_table
from ....datasets.text import tokenise

PAPERS_TABLE = Path(__file__).with_name("words.csv")
MAX_BYTES = 2**20


class Links(NamedTuple):
    """A concept is a set of categories that some phrase may mean. The first are the single ones."""

    concepts: list[list[int]]
    phrases: dict[str, int]  # -> a concept, or -1 if the data has none of its categories


class _Row(NamedTuple):
    line: int
    category: str
    phrases: list[str]


def link_words(categories: Sequence[str], table: Path | None = None) -> Links:
    """A category's own name is always linked."""
    numbers = defaultdict(set)
    for number, name in enumerate(categories):
        numbers[_plain(name)].add(number)
    rows = papers = _read_rows(PAPERS_TABLE)
    if table:
        rows, known = _read_rows(table), {*numbers, *(row.category for row in papers)}
        if (row := next((row for row in rows if row.category not in known), None)) is not None:
            raise InputError(
                f"{table}, line {row.line}: {unknown('category', row.category, numbers)}"
            )
    meanings = defaultdict(set, {name: {*own} for name, own in numbers.items() if name})
    for row in rows:
        for phrase in (row.category, *row.phrases):
            meanings[phrase] |= numbers.get(row.category, set())
    several = sorted({tuple(sorted(x)) for x in meanings.values() if len(x) > 1})
    concepts = {x: n for n, x in enumerate([*((x,) for x in range(len(categories))), *several])}
    phrases = {k: concepts.get(tuple(sorted(x)), -1) for k, x in sorted(meanings.items())}
    return Links(list(map(list, concepts)), phrases)


def _plain(text: str) -> str:
    return " ".join(tokenise(text))


def _read_rows(table: Path) -> list[_Row]:
    try:
        lines = read_limited(table, MAX_BYTES).decode("utf-8-sig").splitlines(keepends=True)
    except UnicodeDecodeError as error:
        raise InputError(f"{table}: is not UTF-8, at byte {error.start}. Save it so.") from error
    found = open_table(
        lines, table, _is_header, "the columns category and words, once each", ragged=True
    )
    header, rows = [*map(_plain, found.header)], []
    category, first = header.index("category"), header.index("words")
    for line, cells in found.rows:
        names = header + [""] * len(cells)
        if not any(map(_plain, cells)) or list(map(_plain, cells)) == header:
            continue
        if not _plain(cells[category]):
            raise InputError(f"{table}, line {line}: has no category.")
        if any("\n" in cell for cell in cells):
            raise InputError(f"{table}, line {line}: a cell spans lines. Is a quote left open?")
        # The words are in their own column, or run on into the columns that have no name.
        own = [x for n, x in enumerate(cells) if n == first or (n > first and not names[n])]
        phrases = map(_plain, re.split(f"[{SEPARATORS}]", ",".join(own)))
        rows.append(_Row(line, _plain(cells[category]), [x for x in phrases if x]))
    return rows


def _is_header(cells: list[str]) -> bool:
    names = [*map(_plain, cells)]
    return names.count("category") == names.count("words") == 1
