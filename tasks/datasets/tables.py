"""A table in a text file, as people save it: any usual separator, a title above, empty rows."""

import csv
import json
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple, TextIO

from ..core.errors import InputError, describe

SEPARATORS = ",;\t|"
HEADER_WITHIN = 100  # lines
MAX_CELL = 2**24  # characters
_NO_ROW_NAME = re.compile(r"-?\d*[.,]\d+%?|[\[(].*")

Rows = Iterator[tuple[int, list[str]]]


class TextTable(NamedTuple):
    header: list[str]
    header_line: int
    separator: str
    rows: Rows  # each with its line, and no shorter than the header


@contextmanager
def reading_text(path: Path) -> Iterator[TextIO]:
    """Open a user's text file. One that is missing, or is not UTF-8, is an error that names it."""
    try:
        with path.open("rb") as start:
            encoding = json.detect_encoding(start.read(4))
        with path.open(encoding=encoding, newline="") as file:
            yield file
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: not UTF-8 text ({error.reason}). Save it as UTF-8.") from error
    except csv.Error as error:
        raise InputError(f"{path}: damaged or unreadable ({error}).") from error
    except OSError as error:
        raise InputError(describe(error)) from error


def open_table(
    lines: Iterable[str],
    place: object,
    is_header: Callable[[list[str]], bool],
    wanted: str,
    separators: str = SEPARATORS,
    strip: bool = True,
    ragged: bool = False,
) -> TextTable:
    """The first line that `is_header` also shows the separator. `wanted` describes that line.

    Only a `ragged` table may have rows that are longer than its header.
    """
    lines = iter(lines)
    csv.field_size_limit(max(MAX_CELL, csv.field_size_limit()))
    for number, line in enumerate(islice(lines, HEADER_WITHIN), start=1):
        for separator in separators:
            if is_header(header := _cells(line.removeprefix("#"), separator)):  # numpy's mark
                first = next(lines, "")
                cells = _cells(first, separator)
                if len(cells) == len(header) + 1:
                    if line.startswith('"') and first.startswith('"'):
                        header = ["", *header]  # R gives its row names no title
                    elif cells[0] and not (ragged or cells[-1] or _NO_ROW_NAME.fullmatch(cells[0])):
                        raise InputError(
                            f"{place}, line {number + 1}: has one cell more than the header. "
                            "Either it starts with a row name, as R writes, or it ends in a spare "
                            "separator. Give the row names a title, or end the header likewise."
                        )
                strip = strip or f"{separator} " in line  # then the spaces are the file's style
                rows = _rows(chain([first], lines), place, header, number, separator, strip)
                rows = rows if ragged else _within(header, rows, place)
                return TextTable(header, number, separator, rows)
    raise InputError(
        f"{place}: no line is a header with {wanted}, between commas, semicolons or tabs. "
        f"It must be among the first {HEADER_WITHIN}."
    )


def _cells(line: str, separator: str) -> list[str]:
    cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    return [cell.strip() for cell in cells]


def _rows(
    lines: Iterator[str],
    place: object,
    header: list[str],
    header_line: int,
    separator: str,
    strip: bool,
) -> Rows:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=strip, strict=True)
    try:
        for given in reader:
            given += [""] * (len(header) - len(given))
            cells, line = [cell.strip() for cell in given], header_line + reader.line_num
            is_comment = cells[0].startswith("#") and (separator == " " or not any(cells[1:]))
            # Joined files repeat the header.
            if any(cells) and not is_comment and cells[: len(header)] != header:
                yield line, cells if strip else given
    except csv.Error as error:
        line = header_line + reader.line_num
        raise InputError(f"{place}, line {line}: {error}. Is a quote left open?") from error


def _within(header: list[str], rows: Rows, place: object) -> Rows:
    named = max(position for position, name in enumerate(header) if name) + 1
    for line, cells in rows:
        if any(map(str.strip, cells[named:])):
            raise InputError(
                f"{place}, line {line}: has more cells than the header has names. Is a decimal "
                "comma or a text unquoted, or do row names lack a title?"
            )
        yield line, cells
