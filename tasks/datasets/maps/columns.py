"""Find the columns of a user's file, however their names are typed."""

import math
import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any

from ...core.errors import InputError, unknown
from .rows import MAP_COLUMNS

ARRAYS = (*MAP_COLUMNS, "valid")
ANSWERS = ("label", "prediction")
DESIGN = ("group", "variant", "seed")  # they say which rows belong together
_NUMBERED = re.compile(rf"({'|'.join((*ARRAYS, *ANSWERS))})[_.\[]?(\d{{1,9}})\]?")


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
    names = list(names)
    found = find_columns(names, by, (*ANSWERS, "id", *DESIGN), place)
    for name, parsed in ((name, numbered(name)) for name in names):
        if parsed and parsed[0] in ANSWERS and parsed[0] not in found:
            raise InputError(f"{place}: {name}: give one column `{parsed[0]}`, with the class.")
    return found


def numbered(name: str) -> tuple[str, int] | None:
    """'Attention 3' -> ('attention', 3)."""
    match = _NUMBERED.fullmatch(plain(name))
    return (match[1], int(match[2])) if match else None


def find_arrays(names: Sequence[str], place: object) -> dict[str, list[int] | int]:
    """Each array's place among the columns: one of lists, or one for each segment, in order."""
    spread: dict[str, dict[int, int]] = {}
    for position, (array, number) in ((n, numbered(x) or ("", 0)) for n, x in enumerate(names)):
        if (
            array in ARRAYS
            and spread.setdefault(array, {}).setdefault(number, position) != position
        ):
            raise InputError(f"{place}: has the column {array}_{number} twice.")
    whole = find_columns(names, [x for x in MAP_COLUMNS if x not in spread], ARRAYS, place)
    if array := min(whole.keys() & spread.keys(), default=None):
        raise InputError(f"{place}: has both {array} and numbered columns of it. Keep one kind.")
    numbers = {number for columns in spread.values() for number in columns}
    segments = range(min(1, *numbers), max(numbers) + 1) if numbers else ()
    for array, columns in spread.items():
        if (missing := next((x for x in segments if x not in columns), None)) is not None:
            raise InputError(f"{place}: the column {array}_{missing} is missing.")
    found = {array: [columns[x] for x in segments] for array, columns in spread.items()}
    return found | {array: names.index(name) for array, name in whole.items()}


def scalar(value: Any) -> Any:
    """A cell as a key of a group: a finite number, text, or None if it is empty."""
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return None
    if isinstance(value, int) or (isinstance(value, float) and math.isfinite(value)):
        return value
    text = value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)
    return unicodedata.normalize("NFC", text.strip()) or None
