"""The data's own splits -> train, validation and test, with no image in two."""

import hashlib
from collections import Counter

import numpy as np

from ....errors import InputError
from ..settings import Data
from .annotations import Corpus, Picture


def split_pictures(corpus: Corpus, settings: Data) -> dict[str, list[Picture]]:
    """Without a test split the validation split is one, and validation comes from training."""
    given, random = _without_repeats(corpus), np.random.default_rng(settings.seed)

    def carve(pictures: list[Picture], share: float, most: int | None) -> list[list[Picture]]:
        count = min(max(1, round(share * len(pictures))), most or len(pictures))
        return [pictures[:count], pictures[count:]]

    # Shuffled, so that a shard or a split that is cut short is a fair sample.
    held_out, *others = ([x[i] for i in random.permutation(len(x))] for x in given)
    test, train = (held_out, others.pop()) if others else carve(held_out, settings.test_share, None)
    if others:
        [validation] = others
    else:
        validation, train = carve(train, settings.validation_share, settings.validation)
    splits = {"train": train, "validation": validation, "test": test}
    for split, pictures in splits.items():
        if not pictures:
            total = sum(map(len, given))
            raise InputError(
                f"{settings.path}: of {total} usable image(s), none is left for {split}."
            )
    return {split: pictures[: getattr(settings, split)] for split, pictures in splits.items()}


def _without_repeats(corpus: Corpus) -> list[list[Picture]]:
    """The splits, from the most held out to the least. The first keeps an image that two have."""
    order = sorted(corpus.splits, key=lambda split: (split != "test", split != "validation"))
    names = Counter(x.entry.parts[-1] for split in order for x in corpus.splits[split])
    seen, kept = set(), []
    for split in order:
        kept.append([])
        for picture in corpus.splits[split]:
            name = identity = picture.entry.parts[-1]
            if names[name] > 1:  # each folder may have its own 0001.jpg
                identity = hashlib.sha256(picture.entry.file.read_bytes()).hexdigest()
            if identity in seen:
                corpus.faults["repeat(s) of an image, left out"] += 1
            else:
                seen.add(identity)
                kept[-1].append(picture)
    return kept
