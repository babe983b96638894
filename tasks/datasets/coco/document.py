"""One JSON file in COCO's format, checked and typed."""

from dataclasses import dataclass, field
from importlib.resources.abc import Traversable
from typing import Annotated, Any

from pydantic import Field

from ..documents import Id, check_tree, read_tree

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
    tree = read_tree(file, None if with_masks else _without_mask)
    if not isinstance(tree, dict) or "annotations" not in tree:
        return Document(str(file))
    kinds = {"images": list[Image], "categories": list[Category], "annotations": list[Annotation]}
    sections = {name: check_tree(tree.pop(name, []), x, file, name) for name, x in kinds.items()}
    return Document(str(file), **sections)


def _without_mask(node: dict[str, Any]) -> dict[str, Any]:
    node.pop("segmentation", None)  # most of a file's size
    return node
