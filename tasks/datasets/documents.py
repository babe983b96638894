"""A user's JSON file, checked against a type."""

import json
import zlib
from collections.abc import Callable
from functools import cache
from importlib.resources.abc import Traversable
from types import GenericAlias
from typing import Annotated, Any, cast
from zipfile import BadZipFile

from pydantic import BeforeValidator, ConfigDict, TypeAdapter, ValidationError

from ..core.errors import InputError
from ..core.files import read_limited
from .boxes import Box

MAX_BYTES = 2**31

Id = Annotated[str, BeforeValidator(lambda x: int(x) if type(x) is float and x % 1 == 0 else x)]


def read_tree(file: Traversable, object_hook: Callable[[dict], Any] | None = None) -> Any:
    try:
        return json.loads(read_limited(file, MAX_BYTES), object_hook=object_hook)
    except (ValueError, RecursionError, BadZipFile, zlib.error) as error:
        raise InputError(f"{file}: damaged JSON ({error}).") from error


def check_tree(tree: Any, kind: Any, file: Traversable, section: str = "") -> Any:
    try:
        return _adapter(kind).validate_python([tree])[0]
    except ValidationError as invalid:
        error = invalid.errors()[0]
        place = "".join(f"[{x}]" if isinstance(x, int) else f".{x}" for x in error["loc"][1:])
        cause = {"missing": "is missing", "unexpected_keyword_argument": "is no known key"}.get(
            error["type"], f"{error['msg'].removeprefix('Input ')}, not {error['input']!r:.60}"
        )
        raise InputError(f"{file}: {section + place or 'the whole'}: {cause}.") from invalid


@cache
def _adapter(kind: Any) -> TypeAdapter:
    """Of a list of one, since pydantic takes no settings for a bare dataclass."""
    return TypeAdapter(
        cast(Any, GenericAlias(list, kind)), config=ConfigDict(coerce_numbers_to_str=True)
    )


def _empty_as_none(box: object) -> object:
    return None if box in ([], "") or (isinstance(box, list) and None in box) else box


MaybeBox = Annotated[Box | None, BeforeValidator(_empty_as_none)]


def listed_boxes(tree: object, file: Traversable) -> dict[str, Box | None]:
    """From JSON such as {"cat/1.jpg": [x, y, width, height]}."""
    return check_tree(tree, dict[str, MaybeBox], file)
