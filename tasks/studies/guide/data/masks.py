"""Decide which masks training and validation may use."""

import numpy as np
import pandas as pd

from ....datasets.partly_masked import PartlyMasked

ONE_IN = 4  # of a class's masks goes to validation


def share_masks(
    pictures: PartlyMasked, splits: dict[str, list[int]], most: int | None
) -> tuple[dict[str, list[int]], set[int]]:
    """Give the splits, and the pictures in training and validation whose masks may be used.

    The classes take turns, and a smaller budget is a part of a larger one. If validation has no
    mask of a class, it takes some of training's pictures, since selection needs them.
    """
    train, validation = splits["train"], splits["validation"]
    for label in range(len(pictures.classes)):
        is_own = pictures.has_mask & (pictures.labels == label)
        if not is_own[validation].any():
            moved = [x for x in train if is_own[x]][ONE_IN - 1 :: ONE_IN]
            train, validation = [x for x in train if x not in moved], [*validation, *moved]
    table = pd.DataFrame({"index": [*train, *validation]})
    table["held"] = np.arange(len(table)) >= len(train)
    table["label"] = pictures.labels[table["index"]]
    table = table.loc[pictures.has_mask[table["index"]]].copy()
    rank = 1 + table.groupby(["held", "label"]).cumcount()
    table["turn"] = np.where(table["held"], rank * (ONE_IN - 1), rank)
    chosen = table.sort_values(["turn", "held", "label"])["index"].tolist()[:most]
    return splits | {"train": train, "validation": validation}, {*chosen}
