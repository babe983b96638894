"""A table in a text file, as people save it: any usual separator, a title above, empty rows."""

import csv
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from typing import NamedTuple

from ..core.errors import InputError

SEPARATORS = ",;\t|"
HEADER_WITHIN = 100  # lines


class TextTable(NamedTuple):
    header: list[str]
    header_line: int
    separator: str
    rows: Iterator[tuple[int, list[str]]]  # each with its line, and no shorter than the header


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
