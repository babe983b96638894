"""Labelled images, and how to split them so that no image is in two splits."""

import hashlib
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, kw_only=True)
class Images:
    name: str
    classes: tuple[str, ...]
    pixels: np.ndarray  # [images, height, width, channels], uint8
    labels: np.ndarray  # [images], indices into `classes`
    is_test: np.ndarray  # [images], True in the official test set, if there is one


def join_splits(
    name: str,
    classes: tuple[str, ...],
    train: list[tuple[np.ndarray, np.ndarray]],
    test: tuple[np.ndarray, np.ndarray],
) -> Images:
    """Make one set from (pixels, labels) parts."""
    pixels, labels = (np.concatenate(parts) for parts in zip(*train, test, strict=True))
    is_test = np.arange(len(labels)) >= len(labels) - len(test[1])
    return Images(
        name=name, classes=classes, pixels=pixels, labels=labels.astype(np.int64), is_test=is_test
    )


def split_images(
    images: Images, validation_share: float, test_share: float, random: np.random.Generator
) -> dict[str, np.ndarray]:
    """Indices for train, validation and test. `test_share` applies if there is no test set."""
    kept = _without_repeats(images)
    train, test = kept[~images.is_test[kept]], kept[images.is_test[kept]]
    if not images.is_test.any():
        train, test = _hold_out(train, images.labels, test_share, random)
    train, validation = _hold_out(train, images.labels, validation_share, random)
    return {"train": train, "validation": validation, "test": test}


def _without_repeats(images: Images) -> np.ndarray:
    """One index for each distinct picture, preferring the copy in the test set."""
    by_content: dict[bytes, int] = {}
    for index in np.argsort(~images.is_test, kind="stable"):
        by_content.setdefault(hashlib.sha256(images.pixels[index].tobytes()).digest(), index)
    return np.sort(list(by_content.values()))


def _hold_out(
    indices: np.ndarray, labels: np.ndarray, share: float, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Set aside that share of each class, and at least one image of it."""
    held = np.zeros(len(indices), dtype=bool)
    for label in np.unique(labels[indices]):
        members = np.flatnonzero(labels[indices] == label)
        held[random.permutation(members)[: max(1, round(share * len(members)))]] = True
    return indices[~held], indices[held]
