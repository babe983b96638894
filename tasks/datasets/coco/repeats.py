"""Keep each image in one split."""

import hashlib
from collections import Counter

from ..split import held_out_first
from .annotations import Corpus, Picture


def without_repeats(corpus: Corpus) -> dict[str, list[Picture]]:
    """The more held-out split keeps an image that two have."""
    names = Counter(x.entry.parts[-1] for split in corpus.splits.values() for x in split)
    seen, kept = set(), {split: [] for split in held_out_first(corpus.splits)}
    for split, own in kept.items():
        for picture in corpus.splits[split]:
            name = identity = picture.entry.parts[-1]
            if names[name] > 1:  # each folder may have its own 0001.jpg
                identity = hashlib.sha256(picture.entry.file.read_bytes()).hexdigest()
            if identity in seen:
                corpus.faults["repeat(s) of an image, left out"] += 1
            else:
                seen.add(identity)
                own.append(picture)
    return kept
