"""The data's own splits -> train, validation and test."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TypeVar

import numpy as np
import pandas as pd

from ..core.counts import counted
from ..core.errors import InputError
from .images import Labelled, describe_split, split_images
from .settings import SplitSettings

T = TypeVar("T")


def held_out_first(splits: Iterable[str]) -> list[str]:
    return sorted(splits, key=lambda split: (split != "test", split != "validation"))


def divide(given: Mapping[str, Sequence[T]], settings: SplitSettings) -> dict[str, list[T]]:
    """Without a test split the validation split is one, and validation comes from training."""
    random, parts = np.random.default_rng(settings.seed), [given[x] for x in held_out_first(given)]

    def carve(items: list[T], share: float, most: int | None) -> list[list[T]]:
        count = min(max(1, round(share * len(items))), most or len(items))
        return [items[:count], items[count:]]

    # Shuffled, so that a shard or a split that is cut short is a fair sample.
    held_out, *others = ([x[i] for i in random.permutation(len(x))] for x in parts)
    test, train = (held_out, others.pop()) if others else carve(held_out, settings.test_share, None)
    if others:
        [validation] = others
    else:
        validation, train = carve(train, settings.validation_share, settings.validation)
    return _cut_short({"train": train, "validation": validation, "test": test}, settings)


def divide_by_class(
    images: Labelled, settings: SplitSettings
) -> tuple[dict[str, list[int]], list[str]]:
    """Each split's indices, shuffled, and notes for the user. An official test set stays whole."""
    random = np.random.default_rng(settings.seed)
    splits = split_images(images, settings.validation_share, settings.test_share, random)
    splits["test"] = np.union1d(splits["test"], np.flatnonzero(images.is_test))
    notes = [*images.notes, *describe_split(images, splits)]
    shuffled = {split: random.permutation(own) for split, own in splits.items()}
    cut = {k: _stratified(x, images.labels[x], getattr(settings, k)) for k, x in shuffled.items()}
    if untrained := sorted({*images.labels} - {*images.labels[cut["train"]]}):
        names = ", ".join(images.classes[label] for label in untrained[:5])
        notes.append(
            f"{counted(len(untrained), 'class[es] [has|have]')} no image left to train on: {names}."
        )
    return _cut_short({split: own.tolist() for split, own in cut.items()}, settings), notes


def _stratified(indices: np.ndarray, labels: np.ndarray, most: int | None) -> np.ndarray:
    """At most so many, in their order: one of each class, and then each in proportion."""
    members = pd.Series(labels).groupby(labels)
    rank = members.cumcount().to_numpy()
    due = np.where(rank > 0, (rank + 0.5) / members.transform("size"), 0)
    return indices[np.sort(np.argsort(due, kind="stable")[:most])]


def _cut_short(splits: dict[str, list[T]], settings: SplitSettings) -> dict[str, list[T]]:
    for split, items in splits.items():
        if not items:
            total = sum(map(len, splits.values()))
            raise InputError(
                f"{settings.path}: of {counted(total, 'usable image[s]')}, none is left for "
                f"{split}."
            )
    return {split: items[: getattr(settings, split)] for split, items in splits.items()}
