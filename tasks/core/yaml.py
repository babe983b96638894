"""YAML as text. It is read with ruamel.yaml, as DVC does, so that 1e-3 is a number."""

import io
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, CommentedMap, YAMLError
from ruamel.yaml.error import MarkedYAMLError

from .errors import InputError
from .files import read_limited

MAX_BYTES = 2**18
MAX_VALUES = 2**18  # with aliases spelled out, which a few lines can make endless


def read_document(path: Path, expected: str = "sources and experiments") -> CommentedMap:
    try:
        document = parse_yaml(read_limited(path, MAX_BYTES).decode("utf-8-sig"), path.name)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path.name}: save it as UTF-8 ({error}).") from error
    if not isinstance(document, CommentedMap):
        raise InputError(f"{path.name}: expected the keys {expected}.")
    return document


def parse_yaml(text: str, place: str) -> Any:
    try:
        document = _yaml().load(text)
        if sum(1 for _ in islice(_values(document), MAX_VALUES)) == MAX_VALUES:
            raise InputError(f"{place}: its aliases pass the limit of {MAX_VALUES:,} values.")
        return document
    except MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        cause = " ".join(filter(None, (error.context, error.problem)))
        raise InputError(f"{place}{line}: not valid YAML: {cause}.") from error
    except (YAMLError, ValueError, RecursionError) as error:
        raise InputError(f"{place}: not valid YAML: {error}") from error


def dump_yaml(document: CommentedMap) -> str:
    stream = io.StringIO()
    _yaml().dump(document, stream)
    return stream.getvalue()


def line_of(document: Any, keys: Sequence[str | int]) -> int | None:
    """The line of the deepest of `keys` that the file has."""
    line = None
    for key in keys:
        positions = getattr(getattr(document, "lc", None), "data", None) or {}
        if key not in positions:
            break
        line, document = positions[key][0] + 1, document[key]
    return line


def _values(tree: Any) -> Iterator[Any]:
    waiting = [tree]
    while waiting:
        yield (value := waiting.pop())
        if isinstance(value, dict | list):
            waiting += value.values() if isinstance(value, dict) else value


def _yaml() -> YAML:
    yaml = YAML()
    yaml.preserve_quotes = True
    yaml.width = 4096
    yaml.indent(mapping=2, sequence=4, offset=2)
    return yaml
