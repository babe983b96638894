"""A table in a text file, as people save it: any usual separator, a title above, empty rows."""

import csv
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple, TextIO

from ..core.errors import InputError, describe

SEPARATORS = ",;\t|"
HEADER_WITHIN = 100  # lines


class TextTable(NamedTuple):
    header: list[str]
    header_line: int
    separator: str
    rows: Iterator[tuple[int, list[str]]]  # each with its line, and no shorter than the header


@contextmanager
def reading_text(path: Path) -> Iterator[TextIO]:
    """Open a user's text file. One that is missing, or is not UTF-8, is an error that names it."""
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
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
) -> TextTable:
    """The first line that `is_header` also shows the separator. `wanted` describes that line."""
    lines = iter(lines)
    for number, line in enumerate(islice(lines, HEADER_WITHIN), start=1):
        for separator in separators:
            if is_header(header := _cells(line.removeprefix("#"), separator)):  # numpy's mark
                first = next(lines, "")
                quoted = line.startswith('"') and first.startswith('"')
                if quoted and len(_cells(first, separator)) == len(header) + 1:
                    header = ["", *header]  # R gives its row names no title
                rows = _rows(chain([first], lines), place, header, number, separator)
                return TextTable(header, number, separator, rows)
    raise InputError(
        f"{place}: no line is a header with {wanted}, between commas, semicolons or tabs. "
        f"It must be among the first {HEADER_WITHIN}."
    )


def _cells(line: str, separator: str) -> list[str]:
    cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    return [cell.strip() for cell in cells]


def _rows(
    lines: Iterator[str], place: object, header: list[str], header_line: int, separator: str
) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    try:
        for cells in reader:
            cells = [cell.strip() for cell in cells] + [""] * (len(header) - len(cells))
            is_comment = cells[0].startswith("#") and (separator == " " or not any(cells[1:]))
            # Joined files repeat the header.
            if any(cells) and not is_comment and cells[: len(header)] != header:
                yield header_line + reader.line_num, cells
    except csv.Error as error:
        line = header_line + reader.line_num
        raise InputError(f"{place}, line {line}: {error}. Is a quote left open?") from error
