"""Pictures or texts that have no evidence, as `sdc.explain` takes them."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..core.errors import InputError
from ..core.names import as_text, within_their_folder
from ..core.settings import LEAST_EXAMPLES
from . import picture_rows
from .folder import NO_CLASSES, SPLITS
from .marked_pictures import NOT_PICTURES, MarkedPictures
from .marked_texts import MarkedTexts, Text
from .picture import SUFFIXES
from .tables import reading_text
from .walk import walk

if TYPE_CHECKING:
    from .recordings import Recordings

MAX_TEXT_BYTES = 2**26
_FIELDS = ("text", "question", "answer", "label")


def unmarked_pictures(inputs: Sequence[Any]) -> MarkedPictures:
    """Each input is a picture, its file, or a folder, whose own folders may be the labels."""
    rows = []
    for given in inputs:
        if not isinstance(given, str | os.PathLike):
            rows.append({"image": given, "id": f"picture {len(rows)}"})
            continue
        if not (path := Path(given).expanduser()).exists():
            raise InputError(f"{given}: no such file or folder.")
        files = (
            [path]
            if path.is_file()
            else [x for x in walk(path, strict=True) if _is_picture(x, path)]
        )
        if not files:
            raise InputError(f"{given}: holds no pictures.")
        rows += [{"image": x, "id": as_text(str(x.absolute()))} for x in files]
    found = picture_rows.in_memory(rows, by_tile=True, place="inputs")
    labels = [Path(x).parent.name for x in found.names]
    is_labelled = (
        all(labels)
        and len({*labels}) > 1
        and not {*map(str.lower, labels)} <= {*SPLITS, *NO_CLASSES}
    )
    return replace(found, labels=labels if is_labelled else None)


def unmarked_texts(inputs: Sequence[Any]) -> list[Text]:
    """Each input is a text, a dict with its `text` and `question`, or a file with a text a line."""
    texts = []
    for number, given in enumerate(inputs):
        if isinstance(given, Mapping) and isinstance(given.get("text"), str):
            fields: dict[str, Any] = {x: given.get(x) for x in _FIELDS}
            texts.append(Text(name=str(given.get("id", f"text {number}")), spans=[], **fields))
        elif not isinstance(given, str | os.PathLike):
            raise InputError(f"inputs[{number}]: must be a text, its file, or a dict with a text.")
        elif isinstance(given, os.PathLike) or os.path.exists(given) or given.endswith(".txt"):  # noqa: PTH110
            texts += _lines(Path(given).expanduser())
        else:
            texts.append(Text(name=f"text {number}", text=given, spans=[]))
    if not (texts := [x for x in texts if x.text.strip()]):
        raise InputError("inputs: hold no text.")
    names = within_their_folder([x.name for x in texts])
    return [replace(x, name=name) for x, name in zip(texts, names, strict=True)]


def unmarked_recordings(inputs: Sequence[Any], longest: float) -> "Recordings":
    """Each input is a recording's file, or a folder of them. None is over `longest` seconds."""
    from .recordings import SUFFIXES, Recording, Recordings, open_sound

    files = []
    for path in (Path(x).expanduser() for x in inputs if isinstance(x, str | os.PathLike)):
        inside = (x for x in walk(path, strict=True) if x.suffix.lower() in SUFFIXES)
        files += sorted(inside) if path.is_dir() else [path]
    if not files:
        raise InputError("inputs: a model of speech takes recordings' files, or folders of them.")
    names, found = within_their_folder([str(x.absolute()) for x in files]), []
    for name, file in zip(names, files, strict=True):
        if (sound := open_sound(file, file)).seconds > longest:
            raise InputError(
                f"{file}: is over the {longest:g} seconds that the model hears at once."
            )
        found.append(Recording(name=name, sound=sound, words=[], group=name))
    return Recordings(place="inputs", recordings=found)


def padded_pictures(pictures: MarkedPictures) -> MarkedPictures:
    """A model is checked on a few inputs, so fewer than that are repeated."""
    count = len(pictures.names)
    rows = [x % count for x in range(max(count, LEAST_EXAMPLES))]
    return replace(pictures.part(rows, ""), notes=pictures.notes)


def padded_texts(texts: Sequence[Text]) -> MarkedTexts:
    rows = [texts[x % len(texts)] for x in range(max(len(texts), LEAST_EXAMPLES))]
    return MarkedTexts(place="inputs", texts=rows)


def _is_picture(file: Path, root: Path) -> bool:
    folders = file.relative_to(root).parent.parts
    return file.suffix.lower() in SUFFIXES and not any(x.lower() in NOT_PICTURES for x in folders)


def _lines(file: Path) -> list[Text]:
    if file.suffix.lower() != ".txt" or not file.is_file():
        raise InputError(f"{file}: should be a .txt file, with one text on each line.")
    if file.stat().st_size > MAX_TEXT_BYTES:
        raise InputError(f"{file}: is over the limit of {MAX_TEXT_BYTES >> 20} MiB.")
    with reading_text(file) as stream:
        lines = [x.strip() for x in stream]
    return [Text(name=f"{file.name}:{n}", text=x, spans=[]) for n, x in enumerate(lines, 1)]
