"""Assemble a batch of image mosaics. What a row gets depends on the step, not on its neighbours."""

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn.functional import pad

from ....shard.reader import Columns
from ....train.transfer import send

MOVES = 4096  # drawn for each step; an image takes the one at its index modulo this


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


def augment(images: Tensor, ids: np.ndarray, flip: bool, shift: int, random: Generator) -> Tensor:
    """Shift images [n, height, width, channels] by up to `shift` pixels; mirror half of them."""
    count, height, width, _ = images.shape
    moves = random.integers([2 * shift + 1, 2 * shift + 1, 1 + flip], size=(MOVES, 3))[ids % MOVES]
    top, left, mirrored = send(moves, images.device).T[..., None]  # each [n, 1]
    rows = top + torch.arange(height, device=images.device)
    columns = left + torch.arange(width, device=images.device)
    columns = torch.where(mirrored == 1, columns.flip(1), columns)
    padded = pad(images, (0, 0, shift, shift, shift, shift))
    each = torch.arange(count, device=images.device)
    return padded[each[:, None, None], rows[:, :, None], columns[:, None, :]]
