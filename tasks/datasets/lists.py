"""The text files of the official layouts: a line for each picture, with spaces between fields."""

import math
from collections.abc import Callable, Iterator
from importlib.resources.abc import Traversable
from typing import Any

from ..core.errors import InputError
from ..core.files import read_limited

MAX_BYTES = 2**27


def number(text: str) -> float:
    if not math.isfinite(value := float(text)):
        raise ValueError
    return value


def read_lines(file: Traversable, *kinds: Callable[[str], Any]) -> Iterator[list[Any]]:
    """The last field runs to the end of its line."""
    for place, line in enumerate(read_limited(file, MAX_BYTES).splitlines(), start=1):
        try:
            if fields := line.decode("utf-8-sig").strip().split(maxsplit=len(kinds) - 1):
                yield [kind(field) for kind, field in zip(kinds, fields, strict=True)]
        except ValueError as error:
            names = (
                {int: "a whole number", number: "a number"}.get(x, "UTF-8 text") for x in kinds
            )
            cause = f"expected {', '.join(names)}; found {line.decode(errors='replace')!r:.80}"
            raise InputError(f"{file}, line {place}: {cause}.") from error


class Keyed(dict[Any, Any]):
    """A file's other fields by its first. A key that it lacks or repeats is the file's fault."""

    def __init__(self, file: Traversable, *kinds: Callable[[str], Any]) -> None:
        super().__init__()
        self.file = file
        for key, *fields in read_lines(file, *kinds):
            value = fields[0] if len(fields) == 1 else tuple(fields)
            if self.setdefault(key, value) != value:
                raise InputError(f"{file}: has two lines for {key}, which differ.")

    def __missing__(self, key: Any) -> Any:
        raise InputError(f"{self.file}: has no line for {key}.")
