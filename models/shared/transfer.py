"""Bring values to a device, and look at them again, without waiting for it."""

import torch
from torch import Tensor


def to_device(values: Tensor, device: torch.device) -> Tensor:
    if values.device == device:
        return values
    if device.type == "cuda":  # a copy from pageable memory would wait for the GPU
        values = values.pin_memory()
    sent = values.to(device, non_blocking=True)
    vars(sent)["host_copy"] = values
    return sent


def on_host(values: Tensor) -> Tensor:
    """For what decides a shape. It waits, unless these are just the values that were sent."""
    return copy if (copy := vars(values).get("host_copy")) is not None else values.cpu()
