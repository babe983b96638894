"""Find the data of an audit: a path, a built-in name, or rows in memory.

`sdc doctor` imports this with few libraries installed, so some are imported where they are used.
"""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ..core.display import Display
from ..core.errors import InputError
from ..core.names import as_text
from ..datasets import marked_pictures, picture_rows
from ..datasets.entries import unpack
from ..datasets.maps.groups import given_groups, join_groups
from ..datasets.marked_pictures import MarkedPictures
from ..datasets.marked_texts import MarkedTexts
from ..datasets.records import Columns, is_folder, is_parquet, parse_columns
from .checks import require
from .settings import PICTURE_SETS, TEXT_SETS
from .task import Input, Request

if TYPE_CHECKING:
    from ..datasets.speech import Recordings


def built_in_name(data: Any) -> str | None:
    """Give what was typed, in lower case, unless it is a path that exists.

    A set of texts is never a folder, so a report's folder may have its name.
    """
    if not isinstance(data, str | os.PathLike):
        return None
    path, name = Path(data).expanduser(), os.fspath(data).lower()
    return None if (path.is_file() if name in TEXT_SETS else path.exists()) else name


def kind_of(data: Any, columns: str | None = None) -> Input | None:
    """Say whether the data holds pictures or text, if that shows without reading it through."""
    if name := built_in_name(data):
        return "text" if name in TEXT_SETS else "pictures" if name in PICTURE_SETS else None
    if isinstance(data, str | os.PathLike) and not is_parquet(data):
        return "pictures" if Path(data).expanduser().is_dir() else "text"
    names = getattr(data, "column_names", getattr(data, "columns", None))
    if is_parquet(data):
        with suppress(pa.ArrowException, OSError):  # its reader will name the fault
            names = pq.read_schema(Path(data).expanduser()).names
    elif names is None and not isinstance(data, Iterator):
        with suppress(Exception):  # likewise, whatever the user's data set raises
            first = data if is_folder(data) else next(iter(cast(Any, data)))
            names = first if isinstance(first, Mapping) else ["image"]
    if names is None:
        return None
    has_pictures = "image" in (columns or "") or "image" in {str(x).lower() for x in names}
    return "pictures" if has_pictures else "text"


def open_pictures(
    data: Any, request: Request, each_object: bool = False
) -> tuple[MarkedPictures, bool]:
    """Also say whether they were found in folders, and so have no order of their own.

    The evidence in a file of boxes is each picture's main kind of object, unless `each_object`.
    """
    if isinstance(data, MarkedPictures):
        return data, True
    pictures, in_folders = _find_pictures(data, request, each_object)
    if request.options.forbid:
        pictures = _all_but_its_masks(pictures)
    if (groups := _groups(request)) is not None:
        pictures = replace(pictures, grouping=given_groups(groups, pictures.names, not in_folders))
    return pictures, in_folders


def open_texts(
    data: Any, request: Request, needle: Callable[[], MarkedTexts]
) -> tuple[MarkedTexts, Columns]:
    """`needle` makes that set, whose lengths are in the model's own tokens."""
    if isinstance(data, MarkedTexts):
        return data, {}
    from ..datasets.marked_texts import files, generated

    options, groups, name = request.options, _groups(request), built_in_name(data)
    columns = parse_columns(options.columns, files.KEYS)
    is_named = isinstance(groups, str | os.PathLike | Mapping)
    if not isinstance(data, str | os.PathLike):
        given = files.in_memory(data, columns, None if is_named else groups)
    elif not (groups is None or is_named):
        raise InputError("groups: for a file of texts, map each example's id to its group.")
    elif name is None:
        given = files.open_texts(Path(data).expanduser(), columns, options.examples)
    elif columns:
        raise InputError(f"--columns: is for your own table, which {data} is not.")
    elif name in ("ioi", "induction", "names"):
        given = getattr(generated, name)(options.examples)
    elif name == "needle":
        given = needle()
    else:
        given = replace(files.open_texts(download(name, request.display)[0]), place=name)
    if groups is not None and is_named:
        names = [x.name for x in given.texts]
        joined, _ = join_groups(given_groups(groups, names), given.groups, names)
        texts = [replace(x, group=f"group {n}") for x, n in zip(given.texts, joined, strict=True)]
        given = replace(given, texts=texts)
    return given, columns


def open_speech(data: Any, request: Request) -> "Recordings":
    from ..datasets.speech import Recordings

    if isinstance(data, Recordings):
        return data
    require("soundfile", "praatio")
    from ..datasets.recordings import KEYS, open_recordings

    options, source = request.options, data
    if name := built_in_name(data):
        source = unpack(download(name, request.display)[0], cache_folder() / "unpacked")
    given = open_recordings(source, parse_columns(options.columns, KEYS))
    every, notes = given.recordings, [*given.notes]
    if (groups := _groups(request)) is not None:
        numbers = given_groups(groups, [x.name for x in every], in_order=False)
        every = [replace(x, group=f"group {n}") for x, n in zip(every, numbers, strict=True)]
    if options.examples and options.examples < len(every):
        kept = np.sort(np.random.default_rng(0).permutation(len(every))[: options.examples])
        notes.append(f"These are {len(kept):,} of {len(every):,} recordings, drawn at random.")
        every = [every[x] for x in kept]
    return replace(given, place=name or given.place, recordings=every, notes=notes)


def download(name: str, display: Display) -> list[Path]:
    from ..datasets.sources import SOURCES
    from ..datasets.sources.fetch import fetch

    source = SOURCES[name]
    display.note(f"{name} is kept in {cache_folder()}")
    files = (x for x in source.files if not x.name.endswith("/train2017.zip"))  # COCO's 19 GB
    return [fetch(source.url, x, cache_folder(), display, source.query) for x in files]


def cache_folder() -> Path:
    import platformdirs

    return platformdirs.user_cache_path("sdc-bench")


def _all_but_its_masks(pictures: MarkedPictures) -> MarkedPictures:
    def read(example: int) -> marked_pictures.Pair:
        picture, forbidden = pictures.read(example)
        return picture, 1 - forbidden

    note = "The masks say where the model must not look. Each cell that they miss is evidence."
    return replace(pictures, read=read, notes=[*pictures.notes, note])


def _groups(request: Request) -> Any:
    return request.options.groups if request.groups is None else request.groups


def _find_pictures(data: Any, request: Request, each_object: bool) -> tuple[MarkedPictures, bool]:
    options = request.options
    columns, by_tile = parse_columns(options.columns, picture_rows.KEYS), options.view == "mosaic"
    masks = Path(path).expanduser() if (path := options.masks or options.forbid) else None
    objects = options.objects or ()
    if is_folder(data):
        listed = {Path(file) for file, _ in data.samples}
        found = marked_pictures.open_folders([Path(data.root)], masks, objects, by_tile, listed)
        numbers = {as_text(name): number for name, number in data.class_to_idx.items()}
        labels = [numbers[x.partition("/")[0]] for x in found.names]
        return replace(found, labels=labels, classes=data.classes), True
    if not isinstance(data, str | os.PathLike) or is_parquet(data):
        if masks:
            key = "forbid" if options.forbid else "masks"
            raise InputError(f"{key}: is for a folder of pictures. Rows bring their own masks.")
        place = str(data) if is_parquet(data) else "examples"
        return picture_rows.in_memory(data, columns, objects, by_tile, place), False
    if columns:
        raise InputError(f"--columns: is for a table, which {data} is not.")
    if (name := built_in_name(data)) == "shapes":
        return marked_pictures.drawn_shapes(), False
    roots = [Path(data).expanduser()]
    if name:
        roots = [unpack(x, cache_folder() / "unpacked") for x in download(name, request.display)]
    found = marked_pictures.open_folders(roots, masks, objects, by_tile, None, each_object)
    return replace(found, place=os.fspath(data)), True
