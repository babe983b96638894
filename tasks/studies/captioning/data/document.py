"""One JSON file in COCO's format, checked and typed."""

import json
import zlib
from dataclasses import dataclass, field
from importlib.resources.abc import Traversable
from types import GenericAlias
from typing import Annotated, Any, TypeVar
from zipfile import BadZipFile

from pydantic import BeforeValidator, ConfigDict, Field, TypeAdapter, ValidationError

from ....errors import InputError

MAX_BYTES = 2**31

T = TypeVar("T")
Id = Annotated[str, BeforeValidator(lambda x: int(x) if type(x) is float and x % 1 == 0 else x)]
Side = Annotated[int, Field(ge=1, le=100_000)]


@dataclass(frozen=True, slots=True)
class Image:
    id: Id
    file_name: str
    width: Side
    height: Side


@dataclass(frozen=True, slots=True)
class Category:
    id: Id
    name: str


@dataclass(frozen=True, slots=True)
class Annotation:
    """A caption, an object, or both."""

    image_id: Id
    caption: str | None = None
    category_id: Id | None = None
    bbox: tuple[float, float, float, float] | None = None
    segmentation: Any = None


@dataclass(frozen=True)
class Document:
    place: str
    images: list[Image] = field(default_factory=list)
    categories: list[Category] = field(default_factory=list)
    annotations: list[Annotation] = field(default_factory=list)


def read_document(file: Traversable, with_masks: bool) -> Document:
    """JSON of another kind gives an empty document."""
    try:
        with file.open("rb") as stream:
            content = stream.read(MAX_BYTES + 1)
        if len(content) > MAX_BYTES:
            raise InputError(f"{file}: is over the limit of {MAX_BYTES >> 30} GiB.")
        tree = json.loads(content, object_hook=None if with_masks else _without_mask)
    except (ValueError, RecursionError, BadZipFile, zlib.error) as error:
        raise InputError(f"{file}: damaged JSON ({error}).") from error
    if not isinstance(tree, dict) or "annotations" not in tree:
        return Document(str(file))
    return Document(
        place=str(file),
        images=_section(tree, "images", Image, file),
        categories=_section(tree, "categories", Category, file),
        annotations=_section(tree, "annotations", Annotation, file),
    )


def _without_mask(node: dict[str, Any]) -> dict[str, Any]:
    node.pop("segmentation", None)  # most of a file's size
    return node


def _section(tree: dict[str, Any], name: str, kind: type[T], file: Traversable) -> list[T]:
    adapter = TypeAdapter(GenericAlias(list, kind), config=ConfigDict(coerce_numbers_to_str=True))
    try:
        return adapter.validate_python(tree.pop(name, []))
    except ValidationError as invalid:
        error = invalid.errors()[0]
        place = "".join(f"[{x}]" if isinstance(x, int) else f".{x}" for x in error["loc"])
        cause = f"{error['msg'].removeprefix('Input ')}, not {error['input']!r:.60}"
        cause = "is missing" if error["type"] == "missing" else cause
        raise InputError(f"{file}: {name}{place}: {cause}.") from invalid
