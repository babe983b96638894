"""Labelled images, and how to split them so that no image is in two splits."""

import hashlib
from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from ..core.counts import counted


@dataclass(frozen=True, kw_only=True)
class Labelled(ABC):
    name: str
    classes: tuple[str, ...]
    labels: np.ndarray  # [images], indices into `classes`
    is_test: np.ndarray  # [images], True in the official test set, if there is one
    is_validation: np.ndarray | None = None  # likewise
    notes: tuple[str, ...] = ()  # what the user should know of how they were read

    @abstractmethod
    def content(self, index: int) -> bytes:
        """Equal for an image that repeats another."""


@dataclass(frozen=True, kw_only=True)
class Images(Labelled):
    pixels: np.ndarray  # [images, height, width, channels], uint8

    def content(self, index: int) -> bytes:
        return self.pixels[index].tobytes()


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
    images: Labelled, validation_share: float, test_share: float, random: np.random.Generator
) -> dict[str, np.ndarray]:
    """Indices for train, validation and test. The shares apply to a class that a split lacks."""
    kept = _without_repeats(images)
    given = {"test": images.is_test, "validation": images.is_validation}
    splits = {name: kept[:0] if x is None else kept[x[kept]] for name, x in given.items()}
    train = np.setdiff1d(kept, np.concatenate(list(splits.values())))
    for name, share in (("test", test_share), ("validation", validation_share)):
        lacking = train[~np.isin(images.labels[train], images.labels[splits[name]])]
        held = _hold_out(lacking, images.labels, share, random)
        train, splits[name] = np.setdiff1d(train, held), np.union1d(splits[name], held)
    return {"train": train, "validation": splits["validation"], "test": splits["test"]}


def describe_split(images: Labelled, splits: dict[str, np.ndarray]) -> list[str]:
    """Where `split_images` departed from what the user gave."""
    notes = []
    if repeats := len(images.labels) - sum(map(len, splits.values())):
        notes.append(
            f"Left out {counted(repeats, 'image[s] that [repeats|repeat]')} another, pixel for "
            "pixel."
        )
    moved = np.unique(images.labels[splits["test"]][~images.is_test[splits["test"]]])
    if len(moved) and images.is_test.any():
        names = ", ".join(images.classes[label] for label in moved)
        notes.append(f"The test set lacks {names}, so some training images were moved there.")
    return notes


def _without_repeats(images: Labelled) -> np.ndarray:
    """One index for each distinct picture, preferring the copy in the test set."""
    by_content: dict[bytes, int] = {}
    for index in np.argsort(~images.is_test, kind="stable"):
        by_content.setdefault(hashlib.sha256(images.content(index)).digest(), index)
    return np.sort(list(by_content.values()))


def _hold_out(
    indices: np.ndarray, labels: np.ndarray, share: float, random: np.random.Generator
) -> np.ndarray:
    """Set aside that share of each class, and at least one image of it."""
    held = np.zeros(len(indices), dtype=bool)
    for label in np.unique(labels[indices]):
        members = np.flatnonzero(labels[indices] == label)
        held[random.permutation(members)[: max(1, round(share * len(members)))]] = True
    return indices[held]
