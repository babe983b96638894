"""Assemble a batch of image mosaics. What a row gets depends on the step, not on its neighbours."""

import numpy as np
from numpy.random import Generator

from ....shard.reader import Columns


def share_backgrounds(
    rows: Columns, backgrounds: np.ndarray, count: int, refills: int, random: Generator
) -> np.ndarray:
    """Keep each foreground, and refill the other places from `count` images drawn for this step.

    Gives the layouts of one refill after another, [refills × batch, segments].
    """
    layout = rows["layout"]
    drawn = random.choice(backgrounds, size=min(count, len(backgrounds)), replace=False)
    orders = random.permuted(np.tile(drawn, (refills, 1)), axis=1)
    # The stored backgrounds are random, so they can serve as the picks.
    picks = np.searchsorted(backgrounds, layout) % len(drawn)
    is_foreground = np.arange(layout.shape[1]) == rows["place"][:, None]
    return np.concatenate(np.where(is_foreground, layout, orders[:, picks]))
