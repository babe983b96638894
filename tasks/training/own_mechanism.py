"""A user's mechanism, as any study's model can hold it."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from ..core.errors import InputError


class OwnMechanism(nn.Module):
    """Gives it contiguous float32 scores and always a mask, whatever the model has at hand."""

    def __init__(self, mechanism: Callable[[Tensor, Tensor], Tensor]) -> None:
        super().__init__()
        self.own = mechanism

    def forward(self, scores: Tensor, valid: Tensor | None = None) -> Tensor:
        valid = torch.ones_like(scores, dtype=torch.bool) if valid is None else valid
        attention = self.own(scores.float().contiguous(), valid.contiguous())
        check_shape("the attention", attention, scores.shape)  # or it might broadcast
        return attention


def check_shape(what: str, found: object, shape: torch.Size) -> None:
    if not isinstance(found, Tensor):
        raise InputError(f"{what} must be a tensor, not {type(found).__name__}.")
    if found.shape != shape:
        raise InputError(f"{what} must have shape {[*shape]}, not {[*found.shape]}.")
