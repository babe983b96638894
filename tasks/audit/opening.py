"""A model, and a path, a built-in name or rows in memory -> the subject of an audit."""

import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import platformdirs
import torch

from ..core.display import Display
from ..core.errors import InputError, unknown
from ..datasets import marked_pictures
from ..datasets.entries import unpack
from ..datasets.maps.groups import Groups, given_groups, join_groups
from ..datasets.marked_pictures import MarkedPictures
from ..datasets.marked_texts import MarkedTexts
from ..datasets.sources import SOURCES
from ..datasets.sources.fetch import fetch
from .model import Model
from .pictures import picture_subject
from .settings import PICTURE_SETS, TEXT_SETS, Options
from .subject import Subject

_FOR_PICTURES: tuple[str, ...] = ("view", "masks", "objects")


def open_subject(
    model: Model, data: Any, options: Options, display: Display, groups: Groups | None = None
) -> Subject:
    """A file or folder of a built-in name comes before that set. `groups` are any in memory."""
    groups = options.groups if groups is None else groups
    is_text = model.kind not in ("pictures", "vision-language")
    _check_fit(model, data, options, is_text)
    # TF32 would blur the gradients that find the tokens' cells.
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        if is_text:
            from .texts import text_subject

            texts = _open_texts(model, data, options, display)
            texts = texts if groups is None else _with_groups(texts, groups)
            return text_subject(model, texts.cut(options.examples), options, display.progress)
        pictures = _open_pictures(data, options, display)
        if groups is not None:
            in_order = not isinstance(data, str | os.PathLike)
            pictures = replace(pictures, grouping=given_groups(groups, pictures.names, in_order))
        pictures = marked_pictures.cut(pictures, options.examples)
        pictures = marked_pictures.readable(pictures, display.progress)
        if model.kind == "pictures":
            return picture_subject(model, pictures, options, display.progress)
        from .vision_language import vision_language_subject

        return vision_language_subject(model, pictures, options)


def _with_groups(texts: MarkedTexts, groups: Groups) -> MarkedTexts:
    names = [x.name for x in texts.texts]
    joined, notes = join_groups(given_groups(groups, names), texts.groups, names, "text or group")
    grouped = [replace(x, group=f"group {n}") for x, n in zip(texts.texts, joined, strict=True)]
    return replace(texts, texts=grouped, notes=[*texts.notes, notes[-1]])


def _check_fit(model: Model, data: Any, options: Options, is_text: bool) -> None:
    if not isinstance(data, str | os.PathLike | Iterable) and not hasattr(data, "__getitem__"):
        raise InputError("examples: must be a path, a built-in name, or rows.")
    name = _name_of(data)
    own, takes = (TEXT_SETS, "text") if is_text else (PICTURE_SETS, "pictures")
    if name in (*TEXT_SETS, *PICTURE_SETS) and name not in own:
        raise InputError(
            f"{model.name}: takes {takes}, which {name} is not. Choose from: {', '.join(own)}."
        )
    if name is not None and name not in own:
        raise InputError(f"{data}: no such file or folder, and {unknown('set', name, own)}")
    unused = dict.fromkeys(_FOR_PICTURES if is_text else (), "a model of pictures")
    unused |= {} if model.kind == "vision-language" else {"question": "a vision-language model"}
    unused |= {} if name == "needle" else {"lengths": "needle"}
    for key in (x for x in unused if getattr(options, x) != getattr(Options(), x)):
        raise InputError(f"{key}: is only for {unused[key]}.")


def _name_of(data: Any) -> str | None:
    """A set of texts is never a folder, so a report's folder may have its name."""
    if not isinstance(data, str | os.PathLike):
        return None
    path, name = Path(data).expanduser(), os.fspath(data).lower()
    return None if (path.is_file() if name in TEXT_SETS else path.exists()) else name


def _open_pictures(data: Any, options: Options, display: Display) -> MarkedPictures:
    if not isinstance(data, str | os.PathLike):
        return marked_pictures.in_memory(data)
    if (name := _name_of(data)) == "shapes":
        return marked_pictures.drawn_shapes()
    roots = [Path(data).expanduser()]
    if name:
        roots = [unpack(archive, _cache() / "unpacked") for archive in _download(name, display)]
    masks = Path(options.masks).expanduser() if options.masks else None
    found = marked_pictures.open_folders(
        roots, masks, options.objects or (), options.view == "mosaic"
    )
    return replace(found, place=os.fspath(data))


def _open_texts(model: Model, data: Any, options: Options, display: Display) -> MarkedTexts:
    from ..datasets.marked_texts import files, generated
    from .prompter import Prompter

    if not isinstance(data, str | os.PathLike):
        return files.in_memory(data)
    match _name_of(data):
        case None:
            return files.open_texts(Path(data).expanduser())
        case "ioi":
            return generated.ioi(options.examples)
        case "induction":
            return generated.induction(options.examples)
        case "needle":
            prompter = Prompter(model)
            usual = [x for x in generated.LENGTHS if x <= prompter.window] or generated.LENGTHS[:1]
            if max(lengths := sorted(options.lengths or usual)) > prompter.window:
                cause = f"{max(lengths):,} is past the model's window of {prompter.window:,} tokens"
                raise InputError(f"lengths: {cause}.")
            return generated.needle(options.examples, lengths, prompter.count)
        case name:
            return replace(files.open_texts(_download(name, display)[0]), place=name)


def _download(name: str, display: Display) -> list[Path]:
    source = SOURCES[name]
    display.note(f"{name} is kept in {_cache()}")
    return [fetch(source.url, x, _cache(), display, source.query) for x in source.files]


def _cache() -> Path:
    return platformdirs.user_cache_path("sdc-bench")
