"""One JSON file in COCO's format, checked and typed."""

from dataclasses import dataclass, field
from functools import partial
from importlib.resources.abc import Traversable
from typing import Annotated, Any

from pydantic import Field, FiniteFloat

from ..documents import Id, MaybeBox, check_tree, read_tree

Side = Annotated[int, Field(ge=0, le=100_000)]


@dataclass(frozen=True, slots=True)
class Image:
    id: Id
    file_name: str
    width: Side | None = None  # if it is 0 or missing, the picture has it
    height: Side | None = None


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
    bbox: MaybeBox = None
    segmentation: Any = None
    rotation: FiniteFloat | None = None  # in degrees; CVAT has it among `attributes`
    iscrowd: bool | None = None


@dataclass(frozen=True)
class Document:
    place: str
    images: list[Image] = field(default_factory=list)
    categories: list[Category] = field(default_factory=list)
    annotations: list[Annotation] = field(default_factory=list)
    draws_upright: bool = False  # its tool does, whatever size it gives a turned picture


def read_document(file: Traversable, with_masks: bool) -> Document:
    """JSON of another kind gives an empty document."""
    return as_document(read_tree(file, partial(slim, with_masks=with_masks)), file)


def as_document(tree: Any, file: Traversable) -> Document:
    if not isinstance(tree, dict) or "annotations" not in tree:
        return Document(str(file))
    kinds = {"images": list[Image], "categories": list[Category], "annotations": list[Annotation]}
    sections = {name: check_tree(tree.pop(name, []), x, file, name) for name, x in kinds.items()}
    return Document(str(file), **sections, draws_upright="Label Studio" in str(tree.get("info")))


def slim(node: dict[str, Any], with_masks: bool = False) -> dict[str, Any]:
    if not with_masks:
        node.pop("segmentation", None)  # most of a file's size
    if isinstance(attributes := node.get("attributes"), dict) and "rotation" in attributes:
        node["rotation"] = attributes["rotation"]
    return node
