"""Find the columns of a user's file, however their names are typed."""

import math
import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any

from ...core.errors import InputError, unknown
from .rows import MAP_COLUMNS

ARRAYS = (*MAP_COLUMNS, "valid")
_NUMBERED = re.compile(rf"({'|'.join(ARRAYS)})_?(\d{{1,9}})")


def plain(name: str) -> str:
    return re.sub(r"[\s_-]+", "_", name.strip().casefold())


def find_columns(
    names: Iterable[str], required: Sequence[str], optional: Sequence[str], place: object
) -> dict[str, str]:
    """Each wanted name that the file has -> the file's own spelling."""
    names, found = list(names), {}
    for wanted in (*required, *optional):
        matches = [name for name in names if plain(name) == plain(wanted)]
        if len(matches) > 1:
            raise InputError(f"{place}: has the column {wanted} twice.")
        if matches:
            found[wanted] = matches[0]
        elif wanted in required:
            others = [name for name in names if name.strip() and not numbered(name)]
            raise InputError(f"{place}: {unknown('column', wanted, others)}")
    return found


def find_scalars(names: Iterable[str], by: Sequence[str], place: object) -> dict[str, str]:
    for name in by:
        if plain(name) in ARRAYS:
            raise InputError(f"--by {name}: needs a column with one value for each row.")
    return find_columns(names, by, ("label", "prediction"), place)


def numbered(name: str) -> tuple[str, int] | None:
    """'Attention 3' -> ('attention', 3)."""
    match = _NUMBERED.fullmatch(plain(name))
    return (match[1], int(match[2])) if match else None


def find_numbered(names: Sequence[str], place: object) -> dict[str, list[int]]:
    """For each array that is spread over columns, their positions in the order of the segments."""
    positions: dict[str, dict[int, int]] = {name: {} for name in MAP_COLUMNS}
    for position, name in enumerate(names):
        if parsed := numbered(name):
            array, number = parsed
            if positions.setdefault(array, {}).setdefault(number, position) != position:
                raise InputError(f"{place}: has the column {array}_{number} twice.")
    numbers = {number for columns in positions.values() for number in columns}
    segments = range(min(1, *numbers), max(numbers) + 1)
    for array, columns in positions.items():
        if (missing := next((x for x in segments if x not in columns), None)) is not None:
            raise InputError(f"{place}: the column {array}_{missing} is missing.")
    return {array: [columns[x] for x in segments] for array, columns in positions.items()}


def scalar(value: Any) -> Any:
    """A cell as a key of a group: a finite number, text, or None if it is empty."""
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return None
    if isinstance(value, int) or (isinstance(value, float) and math.isfinite(value)):
        return value
    text = value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)
    return unicodedata.normalize("NFC", text.strip()) or None
