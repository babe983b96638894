"""Decide which masks training and validation may use."""

from collections import Counter
from typing import NamedTuple

import numpy as np
import pandas as pd

from ....core.counts import counted
from ....core.errors import InputError
from ....core.settings import SettingError
from ....datasets.boxes import FEW
from ....datasets.partly_masked import PartlyMasked
from ..settings import Data

ONE_IN = 4  # of a class's masks goes to validation


class Division(NamedTuple):
    splits: dict[str, list[int]]
    masked: set[int]  # the pictures in training and validation whose masks may be used
    notes: list[str]


def share_masks(pictures: PartlyMasked, splits: dict[str, list[int]], settings: Data) -> Division:
    """The classes take turns, and a smaller budget of masks is a part of a larger one.

    If validation has no mask of a class, it takes some of training's pictures, for selection.
    """
    notes = []
    if settings.plant == "background":
        splits, notes = _only_masked(pictures, splits)
    train, validation = splits["train"], splits["validation"]
    for label in range(len(pictures.classes)):
        own = {
            x for x in (*train, *validation) if pictures.labels[x] == label and pictures.has_mask(x)
        }
        if own.isdisjoint(validation):
            moved = [x for x in train if x in own][ONE_IN - 1 :: ONE_IN]
            train, validation = [x for x in train if x not in moved], [*validation, *moved]
    photos = [*filter(pictures.has_mask, [*train, *validation])]
    table = pd.DataFrame(
        {"photo": photos, "held": np.isin(photos, validation), "label": pictures.labels[photos]}
    )
    rank = 1 + table.groupby(["held", "label"]).cumcount()
    table["turn"] = np.where(table["held"], rank * (ONE_IN - 1), rank)
    table = table.sort_values(["turn", "held", "label"]).iloc[: settings.masks]
    notes += _check_counts(pictures, table, settings.path)
    return Division(splits | {"train": train, "validation": validation}, {*table["photo"]}, notes)


def _only_masked(
    pictures: PartlyMasked, splits: dict[str, list[int]]
) -> tuple[dict[str, list[int]], list[str]]:
    photos = [x for own in splits.values() for x in own]
    if not (bare := [pictures.files[x] for x in photos if not pictures.has_mask(x)]):
        return splits, []
    kept = {split: [*filter(pictures.has_mask, own)] for split, own in splits.items()}
    if len(bare) > max(1, FEW * len(photos)) or not all(kept.values()):
        cause = f"a new background needs every picture's mask, and {bare[0]} has none."
        raise SettingError(("plant",), cause)
    return kept, [
        f"Left out {counted(len(bare), 'picture[s] that [has|have]')} no mask, such as "
        f"{bare[0].name}."
    ]


def _check_counts(pictures: PartlyMasked, masks: pd.DataFrame, place: str) -> list[str]:
    """Give notes on what these masks cannot do, or refuse them."""
    trained, held = Counter(masks["label"][~masks["held"]]), int(masks["held"].sum())
    if len(trained) < 2:
        raise InputError(
            f"{place}: a cure needs masks in at least two classes of the training split, which "
            f"has them in {len(trained)}. Give {ONE_IN} or more for each class."
        )
    notes = [f"Masks guide {trained.total():,} training and {held:,} validation pictures."]
    if lacking := [x for n, x in enumerate(pictures.classes) if n not in trained]:
        notes.append(
            f"{counted(len(lacking), 'class[es] [has|have]')} no mask in training, such as "
            f"{lacking[0]}."
        )
    if not held:
        notes.append("With no mask in validation, selection cannot see a shortcut.")
    return notes
