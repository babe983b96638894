"""CSV, with a column for each segment, as in attention_0, or with a list in each cell."""

import math
import re
from array import array
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ...core.errors import InputError
from ..tables import SEPARATORS, open_table, reading_text
from .columns import find_arrays, find_scalars, numbered, plain, scalar
from .rows import AMBIGUOUS, MAP_COLUMNS, MAX_VALUES, TOO_MANY, Maps, Ragged

_HEADER = "attention_0, attention_1, ... and evidence_0, evidence_1, ..."
_WORDS = {"true": 1.0, "false": 0.0} | dict.fromkeys(("na", "<na>", "none", "null"), math.nan)
# As Python, numpy, torch and R print a list.
_LIST = re.compile(r"(?:(?:array|tensor)\()?\[(.*)\](?:,[^\]]*)?\)?|c?\((.*)\)", re.DOTALL)
_TYPED = re.compile(r"np\.\w+\((.*?)\)|np\.(True|False)_")
_TOTALS = {"total", "totals", "sum", "mean", "average", "avg"}
_THOUSANDS = re.compile(r"\d{1,3}([\s.,']\d{3})+([.,]\d+)?")
_GROUPED = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")  # 1,234 may be a thousand and more


def read_csv(path: Path, by: Sequence[str]) -> Maps:
    with reading_text(path) as file:
        header, header_line, separator, rows = open_table(
            file, path, _is_header, _HEADER, f"{SEPARATORS} "
        )
        place = f"{path}, line {header_line}"
        positions = find_arrays(header, place)
        scalars = {k: header.index(x) for k, x in find_scalars(header, by, place).items()}
        arrays = {name: (array("d"), array("q")) for name in positions}
        columns: dict[str, list[object]] = {name: [] for name in scalars}
        lines, numbers, last_cells = array("q"), _Numbers(separator), []
        for line, cells in rows:
            lines.append(line)
            last_cells = cells
            for name, (values, lengths) in arrays.items():
                own = _read_array(cells, positions[name], numbers, (path, line), header)
                values.extend(own)
                lengths.append(len(own))
            for name, position in scalars.items():
                columns[name].append(scalar(cells[position]))
            if len(arrays["attention"][0]) > MAX_VALUES:
                raise InputError(f"{path}: {TOO_MANY}")
    if not lines:
        raise InputError(f"{path}: has a header, but no rows.")
    numbers.settle()
    ragged = {name: Ragged(*map(np.asarray, pair)) for name, pair in arrays.items()}
    if _is_a_total(last_cells, ragged["attention"]):
        raise InputError(f"{path}, line {lines[-1]}: is a total of the rows above. Delete it.")
    return Maps(
        attention=ragged["attention"],
        evidence=ragged["evidence"],
        valid=ragged.get("valid"),
        columns=columns,
        name_row=lambda row: f"{path}, line {lines[row]}",
        name_cell=lambda name, segment: (
            header[at[segment]] if isinstance(at := positions[name], list) else f"{name}[{segment}]"
        ),
    )


def _read_array(
    cells: list[str],
    positions: list[int] | int,
    numbers: "_Numbers",
    row: tuple[Path, int],
    header: list[str],
) -> list[float]:
    if isinstance(positions, list):
        texts = [cells[position] for position in positions]
        while texts and not texts[-1]:  # a shorter row
            texts.pop()
        return [numbers.parse(x, (*row, header[n])) for x, n in zip(texts, positions, strict=False)]
    text, cell = cells[positions], (*row, header[positions])
    if not (match := _LIST.fullmatch(text)):
        return [numbers.parse(text, cell)] if text else []
    inside = _TYPED.sub(r"\1\2", match[1] or match[2] or "")
    if "[" in inside:
        raise _fault(cell, f"is a list of lists, which {AMBIGUOUS}")
    if "..." in inside:
        raise _fault(cell, "was cut short with '...' when it was written. Save it with `tolist()`")
    in_list = _Numbers(",")
    return [in_list.parse(x, cell) for x in inside.replace(",", " ").split()]


def _is_header(cells: list[str]) -> bool:
    return sum(bool(numbered(cell)) or plain(cell) in MAP_COLUMNS for cell in cells) > 1


def _is_a_total(cells: list[str], attention: Ragged) -> bool:
    """By its name and by its first weight, since a model too may be called "mean"."""
    values, lengths = attention
    if (
        len(lengths) < 3
        or not lengths.all()
        or not _TOTALS & {x.lower().rstrip(":") for x in cells}
    ):
        return False
    *above, last = values[lengths.cumsum() - lengths]
    return bool(np.isclose(last, [np.sum(above), np.mean(above)], rtol=0.01, atol=0.005).any())


Cell = tuple[Path, int, str]  # a line and a column


class _Numbers:
    """Reads a decimal point or a decimal comma, as long as the whole file shows which it uses."""

    def __init__(self, separator: str) -> None:
        self.mark: str | None = None
        self.doubt: tuple[str, Cell] | None = None
        self.sure_of_points = separator != ";"  # where commas are decimal, points group thousands
        self.sure = False

    def parse(self, text: str, cell: Cell) -> float:
        mark = "," if "," in text else "." if "." in text else None
        try:
            digits = text.replace(",", ".")
            value = float(digits[:-1]) / 100 if text.endswith("%") else float(digits)
        except ValueError:
            if text.lower() in _WORDS:
                return _WORDS[text.lower()]
            cause = f"{text!r:.40} is not a number" if text else "is empty, but a later one is not"
            if _THOUSANDS.fullmatch(text):
                cause = f"{text} has a thousands separator. Save it without grouping"
            raise _fault(cell, cause) from None
        if mark and not (self.sure and mark == self.mark):
            self._learn(mark, text, cell)
        return value

    def settle(self) -> None:
        if self.doubt and not self.sure:
            text, cell = self.doubt
            raise _fault(cell, f"{text} may have decimals or thousands. Save it without grouping")

    def _learn(self, mark: str, text: str, cell: Cell) -> None:
        if mark != (self.mark or mark):
            raise _fault(cell, f"{text} has a {mark!r}, and earlier numbers have a {self.mark!r}")
        self.mark, self.doubt = mark, self.doubt or (text, cell)
        self.sure = (mark == "." and self.sure_of_points) or not _GROUPED.fullmatch(text)


def _fault(cell: Cell, cause: str) -> InputError:
    path, line, column = cell
    return InputError(f"{path}, line {line}: {column}: {cause}.")
