"""Bring a data set's labels into the terms in which the model knows its classes."""

import re
from collections import Counter
from collections.abc import Sequence
from unicodedata import normalize

from .model import Model

Label = str | int

NUMBERED = "Each label is taken for the number of one of the model's classes."


def in_models_terms(
    labels: Sequence[Label],
    model: Model,
    count: int | None,
    classes: Sequence[str] = (),
    are_folders: bool = False,
) -> tuple[list[Label], list[str]]:
    """Give the labels, and notes on how they were read.

    `count` is that of the model's classes, if it has any. `classes` names the data set's numbers.
    """
    known = model.find_classes(classes, count or 0, model.name)
    # The data set's numbers are the model's only if it may have been trained on those classes.
    if classes and count == len(classes) and all(classes[n] == x for x, n in known.items()):
        return [*labels], [] if len(known) == count else [NUMBERED]
    labels = [classes[x] if isinstance(x, int) and 0 <= x < len(classes) else x for x in labels]
    labels, notes = _in_one_case(labels)
    names = sorted({x for x in labels if isinstance(x, str)})
    if not (count and names and all(x.strip().isdecimal() for x in names)):
        return labels, notes
    numbers = sorted(map(int, names))
    # Past ten folders, training may have sorted their names as text.
    fits = numbers == [*range(count)] and count <= 10 if are_folders else numbers[-1] < count
    if not fits or model.find_classes(names, count, model.name):
        return labels, notes
    return [*map(int, labels)], [*notes, NUMBERED]


def as_noun(label: Label) -> str:
    """Give a label as it stands in a sentence. CUB numbers its own, as in 014.Indigo_Bunting."""
    return re.sub(r"^\d+\.(?=\D)", "", str(label)).replace("_", " ").lower()


def _in_one_case(labels: Sequence[Label]) -> tuple[list[Label], list[str]]:
    """A single letter keeps its case, since A and a may be two classes."""
    usual: dict[Label, Label] = {}
    spelled = {}
    for label, _ in Counter(labels).most_common():
        is_word = isinstance(label, str) and len(label) > 1
        key = normalize("NFKC", str(label)).strip(" .").casefold() if is_word else label
        spelled[label] = usual.setdefault(key, label)
    changed = [f"The label {k!r} is taken for {x!r}." for k, x in spelled.items() if k != x]
    return [spelled[x] for x in labels], changed[:3]
