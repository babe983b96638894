"""Maps of any length, held end to end, so that one long row pads no other."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ...core.errors import InputError
from ..values import as_array

MAX_VALUES = 100_000_000  # of attention in a file
TOO_MANY = f"holds more than the limit of {MAX_VALUES:,} weights. Score it in parts."
MAP_COLUMNS = ("attention", "evidence")
AMBIGUOUS = (
    "could be maps on a grid or several queries. Flatten each map to a row, give each query a "
    'row of its own, or name the axes, as in `axes="n h w"` or --axes'
)
SIGNED = "For signed attributions, give `--sign positive` or `--sign absolute`; in Python, `sign=`"
LONG_FORM = (
    "has one number in a row, as a table with a row for each token does. Gather each example's "
    "into lists, as in pandas with `table.groupby('id').agg(list)`"
)


class Ragged(NamedTuple):
    values: np.ndarray  # [sum of the lengths]
    lengths: np.ndarray  # [rows]


@dataclass(frozen=True, kw_only=True)
class Maps:
    attention: Ragged
    evidence: Ragged
    valid: Ragged | None = None  # 0 on padding
    columns: dict[str, list[Any]] = field(default_factory=dict)  # others, with a value for each row
    square: bool = False  # a bare square array, which may as well be one map on a grid
    # For messages: a row, and a segment of one of the three arrays.
    name_row: Callable[[int], str] = lambda row: f"row {row}"
    name_cell: Callable[[str, int], str] = lambda array, segment: f"{array}[{segment}]"

    def fault(self, row: int, cause: str) -> InputError:
        return InputError(f"{self.name_row(int(row))}: {cause}.")


def rows_by_length(lengths: np.ndarray) -> Iterator[np.ndarray]:
    order = np.argsort(lengths, kind="stable")
    yield from np.split(order, np.flatnonzero(np.diff(lengths[order])) + 1)


def is_square(values: Any) -> bool:
    shape = getattr(values, "shape", ())
    return len(shape) == 2 and shape[0] == shape[1] > 1


def as_ragged(values: Any, name: str) -> Ragged:
    """From [segments], [rows, segments], [rows, 1, segments], or a sequence of rows."""
    is_sequence = isinstance(values, list | tuple) or str(getattr(values, "dtype", "")) == "object"
    if is_sequence and as_array(next(iter(values), 0), f"{name}[0]").ndim:
        rows = [as_ragged(as_array(row, f"{name}[{n}]"), name) for n, row in enumerate(values)]
        if any(len(row.lengths) != 1 for row in rows):
            raise InputError(f"{name}: its rows have two axes, which {AMBIGUOUS}.")
        return Ragged(*map(np.concatenate, zip(*rows, strict=True)))
    array = as_array(values, name)
    if not array.ndim or any(size != 1 for size in array.shape[1:-1]):
        raise InputError(f"{name}: the shape {[*array.shape]} {AMBIGUOUS}.")
    return Ragged(array.ravel(), np.full(len(array) if array.ndim > 1 else 1, array.shape[-1]))
