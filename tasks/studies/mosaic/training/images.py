"""Assemble a batch of image mosaics. What a row gets depends on the step, not on its neighbours."""

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn.functional import pad

from ....train.transfer import send

MOVES = 4096  # drawn for each step; an image takes the one at its index modulo this


def share_backgrounds(
    layout: np.ndarray, place: np.ndarray, backgrounds: np.ndarray, count: int, random: Generator
) -> np.ndarray:
    """Keep each foreground, and refill the other places from `count` images drawn for this step."""
    drawn = random.choice(backgrounds, size=min(count, len(backgrounds)), replace=False)
    # The stored backgrounds are random, so they can serve as the picks.
    picks = np.searchsorted(backgrounds, layout) % len(drawn)
    return np.where(np.arange(layout.shape[1]) == place[:, None], layout, drawn[picks])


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
