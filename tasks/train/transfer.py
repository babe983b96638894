"""Bring arrays to the device without making a step wait for it."""

import numpy as np
import torch
from torch import Tensor

RESIDENT_SHARE = 0.2  # of a GPU's free memory, which other runs need as well


def send(array: np.ndarray, device: torch.device) -> Tensor:
    tensor = torch.tensor(array)
    if device.type == "cuda":  # a copy from pageable memory would wait for the GPU
        tensor = tensor.pin_memory()
    return tensor.to(device, non_blocking=device.type == "cuda")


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
