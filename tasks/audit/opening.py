"""A model, and a path, a built-in name or rows in memory -> the subject of an audit."""

import hashlib
import json
import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import platformdirs
import torch

from ..core.display import Display
from ..core.errors import InputError, unknown
from ..core.names import as_text
from ..datasets import marked_pictures, picture_rows
from ..datasets.entries import unpack
from ..datasets.maps.groups import Groups, digest_of, given_groups, join_groups
from ..datasets.marked_pictures import MarkedPictures
from ..datasets.marked_texts import MarkedTexts
from ..datasets.records import Columns, class_names, is_folder, is_parquet, parse_columns
from ..datasets.sources import SOURCES
from ..datasets.sources.fetch import fetch
from .labels import in_models_terms
from .loading import settings_digest
from .model import Model
from .pictures import picture_subject
from .settings import PICTURE_SETS, TEXT_SETS, Options
from .subject import Subject
from .views import Framing

_FOR_PICTURES: tuple[str, ...] = ("view", "masks", "objects")


def open_subject(
    model: Model, data: Any, options: Options, display: Display, groups: Groups | None = None
) -> Subject:
    """A file or folder of a built-in name comes before that set. `groups` are any in memory.

    The subject's `about` has `digests` of what was read, and the `date` if a prompt may have one.
    """
    groups = options.groups if groups is None else groups
    is_text = model.kind not in ("pictures", "vision-language")
    _check_fit(model, data, options, is_text)
    # TF32 would blur the gradients that find the tokens' cells.
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        opener = _of_texts if is_text else _of_pictures
        subject, digests = opener(model, data, options, display, groups)
    about = {**subject.about, "digests": {**digests, "config": settings_digest(model)}}
    examples = replace(subject.examples, may_be_shown=options.show_examples)
    if date := getattr(model.processor, "fixed_date", None):
        about["date"], note = date, f"The chat template is told that today is {date}."
        examples = replace(examples, notes=[*examples.notes, note])
    return replace(subject, about=about, examples=examples)


def _of_pictures(
    model: Model, data: Any, options: Options, display: Display, groups: Groups | None
) -> tuple[Subject, Mapping[str, str]]:
    pictures, in_folders = _open_pictures(data, options, display)
    if groups is not None:
        pictures = replace(pictures, grouping=given_groups(groups, pictures.names, not in_folders))
    every_label = [*(pictures.labels or ())]
    pictures = marked_pictures.cut(pictures, options.examples)
    pictures = marked_pictures.readable(pictures, display.progress)
    first = pictures.read(0)[0]
    pixels = Framing(model.transform, first).pixels(first)
    if pictures.labels:
        count = _count_classes(model, pixels)
        labels, notes = in_models_terms(every_label, model, count, pictures.classes, in_folders)
        labels = [*map(dict(zip(every_label, labels, strict=True)).__getitem__, pictures.labels)]
        pictures = replace(pictures, labels=labels, notes=[*pictures.notes, *notes])
    if model.kind == "pictures":
        subject = picture_subject(model, pictures, options, display.progress)
    else:
        from .vision_language import vision_language_subject

        subject = vision_language_subject(model, pictures, options)
    preprocessing = digest_of(pixels.numpy(force=True)).hex()[:16]
    return subject, {**pictures.digests, "preprocessing": preprocessing}


def _count_classes(model: Model, pixels: torch.Tensor) -> int | None:
    if model.kind != "pictures" or not model.has_head:
        return None
    with suppress(Exception), torch.random.fork_rng([]):  # the audit's own checks name any fault
        return (
            output.size(1) if (output := model(pixels[None].to(model.device))).ndim == 2 else None
        )
    return None


def _of_texts(
    model: Model, data: Any, options: Options, display: Display, groups: Groups | None
) -> tuple[Subject, Mapping[str, str]]:
    from ..datasets.marked_texts import files
    from .texts import text_subject

    columns = parse_columns(options.columns, files.KEYS)
    is_named = isinstance(groups, str | os.PathLike | Mapping)
    if isinstance(data, str | os.PathLike):
        if not (groups is None or is_named):
            raise InputError("groups: for a file of texts, map each example's id to its group.")
        given = _open_texts(model, data, options, columns, display)
    else:
        given = files.in_memory(data, columns, None if is_named else groups)
    texts = [*given.texts]
    if groups is not None and is_named:
        names = [x.name for x in texts]
        joined, _ = join_groups(given_groups(groups, names), given.groups, names)
        texts = [replace(x, group=f"group {n}") for x, n in zip(texts, joined, strict=True)]
    labelled = {n: x.label for n, x in enumerate(texts) if x.label is not None}
    count = len(model.classes) or None
    labels, notes = in_models_terms([*labelled.values()], model, count, class_names(data, columns))
    for number, label in zip(labelled, labels, strict=True):
        texts[number] = replace(texts[number], label=label)
    given = replace(given, texts=texts, notes=[*given.notes, *notes]).cut(options.examples)
    subject = text_subject(model, given, options, display.progress)
    tokens = model.processor(given.texts[0].text[:200], verbose=False)["input_ids"]
    return subject, {
        "examples": _digest((x.text, x.question, x.answer, x.label) for x in given.texts),
        "evidence": _digest([[*map(int, span)] for span in x.spans] for x in given.texts),
        "preprocessing": _digest(tokens),
    }


def _digest(values: Iterable[Any]) -> str:
    digest = hashlib.sha256()
    for value in values:
        digest.update(json.dumps([value]).encode())
    return digest.hexdigest()[:16]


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


def _open_pictures(data: Any, options: Options, display: Display) -> tuple[MarkedPictures, bool]:
    """Also say whether they were found in folders, and so have no order of their own."""
    columns, by_tile = parse_columns(options.columns, picture_rows.KEYS), options.view == "mosaic"
    masks, objects = (
        Path(options.masks).expanduser() if options.masks else None,
        options.objects or (),
    )
    if is_folder(data):
        listed = {Path(file) for file, _ in data.samples}
        found = marked_pictures.open_folders([Path(data.root)], masks, objects, by_tile, listed)
        numbers = {as_text(name): number for name, number in data.class_to_idx.items()}
        labels = [numbers[x.partition("/")[0]] for x in found.names]
        return replace(found, labels=labels, classes=data.classes), True
    if not isinstance(data, str | os.PathLike) or is_parquet(data):
        if masks:
            raise InputError("masks: is for a folder of pictures. Rows bring their own.")
        place = str(data) if is_parquet(data) else "examples"
        return picture_rows.in_memory(data, columns, objects, by_tile, place), False
    if columns:
        raise InputError(f"--columns: is for a table, which {data} is not.")
    if (name := _name_of(data)) == "shapes":
        return marked_pictures.drawn_shapes(), False
    roots = [Path(data).expanduser()]
    if name:
        roots = [
            unpack(archive, cache_folder() / "unpacked") for archive in _download(name, display)
        ]
    found = marked_pictures.open_folders(roots, masks, objects, by_tile)
    return replace(found, place=os.fspath(data)), True


def _open_texts(
    model: Model, data: Any, options: Options, columns: Columns, display: Display
) -> MarkedTexts:
    from ..datasets.marked_texts import files, generated
    from .prompter import Prompter

    if columns and _name_of(data):
        raise InputError(f"--columns: is for your own table, which {data} is not.")
    match _name_of(data):
        case None:
            return files.open_texts(Path(data).expanduser(), columns, options.examples)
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
    display.note(f"{name} is kept in {cache_folder()}")
    return [fetch(source.url, x, cache_folder(), display, source.query) for x in source.files]


def cache_folder() -> Path:
    return platformdirs.user_cache_path("sdc-bench")
