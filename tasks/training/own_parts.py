"""A user's mechanism or model, as any study can hold it."""

from collections.abc import Callable
from typing import Any, TypeVar

import torch
from torch import Tensor, nn

from ...models.shared.contract import AttentionModel
from ..core.errors import InputError
from ..core.plugins import Parts

Model = TypeVar("Model", bound=AttentionModel[Any, Any])


class OwnMechanism(nn.Module):
    """Gives it contiguous float32 rows and always a mask, whatever the model has at hand."""

    def __init__(self, mechanism: Callable[[Tensor, Tensor], Tensor]) -> None:
        super().__init__()
        self.own = mechanism

    def forward(self, scores: Tensor, valid: Tensor | None = None) -> Tensor:
        valid = torch.ones_like(scores, dtype=torch.bool) if valid is None else valid
        rows, real = (x.flatten(0, -2).contiguous() for x in (scores.float(), valid))
        attention = self.own(rows, real)
        check_shape("the attention", attention, rows.shape)  # or it might broadcast
        return attention.reshape(scores.shape)


def install_mechanism(parts: Parts, holder: object, variant: str) -> None:
    """Call it last, so that the rest starts from the same weights as with softmax."""
    if parts.mechanism is None:
        return
    if not hasattr(holder, "mechanism"):
        raise InputError(
            f"{variant} has no softmax over segments for a mechanism to replace. It takes a loss "
            "or a whole model."
        )
    holder.mechanism = OwnMechanism(parts.mechanism())  # pyright: ignore[reportAttributeAccessIssue]


def own_model(
    parts: Parts, architecture: object, kind: type[Model] = AttentionModel
) -> Model | None:
    """`kind` is what the study's scoring needs it to be."""
    if parts.model is None:
        return None
    if not isinstance(model := parts.model(architecture), kind):
        raise InputError(f"a model must subclass sdc.{kind.__name__}.")
    return model


def check_shape(what: str, found: object, shape: torch.Size) -> None:
    if not isinstance(found, Tensor):
        raise InputError(f"{what} must be a tensor, not {type(found).__name__}.")
    if found.shape != shape:
        raise InputError(f"{what} must have shape {[*shape]}, not {[*found.shape]}.")
