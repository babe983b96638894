"""Tools for a task's batches: bring arrays to the device without waiting, and augment images."""

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn.functional import pad

from ...models.shared.transfer import to_device

RESIDENT_SHARE = 0.2  # of a GPU's free memory, which other runs need as well
MOVES = 4096  # drawn for each step; an image takes the one at its index modulo this


def send(array: np.ndarray, device: torch.device) -> Tensor:
    return to_device(torch.tensor(array), device)


class Pool:
    """A large array that batches pick rows from. It stays on a GPU where it fits."""

    def __init__(self, array: np.ndarray, device: torch.device) -> None:
        self.array, self.device = array, device
        room = RESIDENT_SHARE * torch.cuda.mem_get_info(device)[0] if device.type == "cuda" else 0
        self.resident = torch.tensor(array, device=device) if array.nbytes < room else None

    def take(self, rows: np.ndarray) -> Tensor:
        if self.resident is None:
            return send(self.array[rows], self.device)
        return self.resident.index_select(0, send(rows, self.device))


def augment(images: Tensor, ids: np.ndarray, flip: bool, shift: int, random: Generator) -> Tensor:
    """Shift images [n, height, width, channels] by up to `shift` pixels; mirror half of them.

    What one gets depends on the step and its id, not on its neighbours.
    """
    count, height, width, _ = images.shape
    moves = random.integers([2 * shift + 1, 2 * shift + 1, 1 + flip], size=(MOVES, 3))[ids % MOVES]
    top, left, mirrored = send(moves, images.device).T[..., None]  # each [n, 1]
    rows = top + torch.arange(height, device=images.device)
    columns = left + torch.arange(width, device=images.device)
    columns = torch.where(mirrored == 1, columns.flip(1), columns)
    padded = pad(images, (0, 0, shift, shift, shift, shift))
    each = torch.arange(count, device=images.device)
    return padded[each[:, None, None], rows[:, :, None], columns[:, None, :]]
