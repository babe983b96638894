"""Join a split's captions, objects and image files into pictures, and count what is unusable."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from sys import intern

from ...core.errors import InputError
from ...core.files import hash_file
from ..boxes import Faults
from ..entries import UNSPLIT, Entry, Files
from ..split import held_out_first
from ..text import Words, tokenise
from .document import Document, Image, read_document
from .objects import Thing, read_objects

MAX_WORDS_PER_PICTURE = 1000


@dataclass(slots=True)
class Picture:
    id: str
    entry: Entry
    size_wh: tuple[int, int]
    captions: list[Words]
    things: list[Thing]


@dataclass
class Corpus:
    splits: dict[str, list[Picture]] = field(default_factory=dict)
    categories: list[str] = field(default_factory=list)
    faults: Faults = field(default_factory=Counter)


def read_corpus(files: Files, patterns: Sequence[str]) -> Corpus:
    by_split = defaultdict(list)
    for entry in files.annotations(patterns):
        by_split[entry.split].append(entry)
    corpus, may_test_on_train = Corpus(), not {"test", "validation"} & {*by_split}
    for split, entries in by_split.items():
        documents = [read_document(x.file, split != "train" or may_test_on_train) for x in entries]
        captioned, boxed = (_holding(documents, kind) for kind in ("caption", "bbox"))
        if captioned and boxed:
            corpus.splits[split] = _join(captioned, boxed, files, split, corpus.faults)
            corpus.categories += [category.name for category in boxed.categories]
        elif found := captioned or boxed:
            has, lacks = ("captions", "boxes") if captioned else ("boxes", "captions")
            advice = "Both are needed; data.annotations can leave the file out."
            raise InputError(f"{found.place}: has {has}, but its split has no {lacks}. {advice}")
    if not corpus.splits:
        wanted = "captions_train2017.json and instances_train2017.json"
        raise InputError(f"{files.path}: has no annotations in COCO's format, such as {wanted}.")
    if UNSPLIT in corpus.splits and len(corpus.splits) > 1:
        advice = "Put train, val or test in its name, or leave it out with data.annotations."
        raise InputError(f"{by_split[UNSPLIT][0].file}: its split is unclear. {advice}")
    corpus.categories = list(dict.fromkeys(corpus.categories))
    return corpus


def _holding(documents: list[Document], kind: str) -> Document | None:
    found = [x for x in documents if any(getattr(y, kind) is not None for y in x.annotations)]
    if len(found) > 1:
        raise InputError(
            f"{found[0].place} and {found[1].place} both give {kind!r} for one split. "
            "Choose with data.annotations, such as '*2017.json'."
        )
    return found[0] if found else None


def _join(
    captioned: Document, boxed: Document, files: Files, split: str, faults: Faults
) -> list[Picture]:
    images = _images(captioned, boxed)
    captions, entries = _captions(captioned, images, faults), {}
    for key, image in images.items():
        if not captions[key]:
            faults["image[s] with no caption, left out"] += 1
        elif sum(map(len, captions[key])) > MAX_WORDS_PER_PICTURE:
            limit = f"the limit of {MAX_WORDS_PER_PICTURE:,} words"
            raise InputError(f"{captioned.place}: the captions of image {key} are over {limit}.")
        else:
            entries[key] = files.picture(image.file_name, split, f"{captioned.place}, image {key}")
    sizes, things = read_objects(boxed, images, {k: x.file for k, x in entries.items()}, faults)
    pictures = [
        Picture(key, entry, sizes[key], captions[key], things[key])
        for key, entry in entries.items()
        if key in sizes
    ]
    faults["image[s] with no objects, kept"] += sum(not x.things for x in pictures)
    return pictures


def _images(captioned: Document, boxed: Document) -> dict[str, Image]:
    """The boxes' file has the last word on a picture's size."""
    images: dict[str, Image] = {}
    for document in (captioned, boxed):
        for index, image in enumerate(document.images):
            known = images.get(image.id, image).file_name
            if known.rpartition("/")[2] != image.file_name.rpartition("/")[2]:
                cause = f"the id {image.id} is that of both {image.file_name} and {known}"
                raise InputError(f"{document.place}: images[{index}]: {cause}.")
            images[image.id] = image
    return images


def _captions(
    document: Document, images: dict[str, Image], faults: Faults
) -> dict[str, list[Words]]:
    captions = defaultdict(list)
    for annotation in (x for x in document.annotations if x.caption is not None):
        if annotation.image_id not in images:
            faults["caption[s] of unknown images, left out"] += 1
        elif words := tokenise(annotation.caption or ""):
            captions[annotation.image_id].append(tuple(map(intern, words)))
        else:
            faults["empty caption[s], left out"] += 1
    return captions


def without_repeats(corpus: Corpus) -> dict[str, list[Picture]]:
    """The more held-out split keeps an image that two have."""
    names = Counter(x.entry.parts[-1] for split in corpus.splits.values() for x in split)
    seen, kept = set(), {split: [] for split in held_out_first(corpus.splits)}
    for split, own in kept.items():
        for picture in corpus.splits[split]:
            name = identity = picture.entry.parts[-1]
            if names[name] > 1:  # each folder may have its own 0001.jpg
                identity = hash_file(picture.entry.file).hex()
            if identity in seen:
                corpus.faults["repeat[s] of an image, left out"] += 1
            else:
                seen.add(identity)
                own.append(picture)
    return kept
