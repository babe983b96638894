"""The data's own splits -> train, validation and test."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TypeVar

import numpy as np

from ..errors import InputError
from .settings import PictureSettings

T = TypeVar("T")


def held_out_first(splits: Iterable[str]) -> list[str]:
    return sorted(splits, key=lambda split: (split != "test", split != "validation"))


def divide(given: Mapping[str, Sequence[T]], settings: PictureSettings) -> dict[str, list[T]]:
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
    splits = {"train": train, "validation": validation, "test": test}
    for split, items in splits.items():
        if not items:
            total = sum(map(len, parts))
            raise InputError(
                f"{settings.path}: of {total} usable image(s), none is left for {split}."
            )
    return {split: items[: getattr(settings, split)] for split, items in splits.items()}
