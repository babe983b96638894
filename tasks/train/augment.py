"""Shift and mirror images. What one gets depends on the step and its id, not on its neighbours."""

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn.functional import pad

from .transfer import send

MOVES = 4096  # drawn for each step; an image takes the one at its index modulo this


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
