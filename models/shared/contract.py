"""What a model must offer so that its attention can be scored and edited."""

from abc import ABC, abstractmethod
from typing import Any, Generic, NamedTuple, TypeVar

import torch
from torch import Tensor, nn

Inputs = TypeVar("Inputs")
Encoded = TypeVar("Encoded")


class Output(NamedTuple):
    """A prediction, with its attention and `valid`, each [batch, queries, segments]."""

    prediction: Any  # logits [batch, classes] for a classifier; otherwise its study says
    attention: Tensor  # [batch, queries, segments], the weights behind the prediction
    valid: Tensor  # [batch, queries, segments], False on padding


class NoSuchEdit(ValueError):
    """The model cannot apply this attention."""


class AttentionModel(nn.Module, ABC, Generic[Inputs, Encoded]):
    """A model cut in two at its attention, so that an edit repeats only the second half."""

    may_sum_under_one = False  # whether a row of attention may, as a gate does, and so be all zero
    only_blocks = ""  # the reason, if an edit can do no more than set weights to zero

    @abstractmethod
    def encode(self, inputs: Inputs) -> Encoded:
        """Do all the work that does not depend on the attention."""

    @abstractmethod
    def decode(self, encoded: Encoded, attention: Tensor | None = None) -> Output:
        """Attend and predict. `attention` [batch, queries, segments] replaces the model's own.

        It is scaled as the model's own is, and its own changes nothing. Where there are several
        queries, a row of NaN leaves that one to the model.
        """

    def forward(self, inputs: Inputs, attention: Tensor | None = None) -> Output:
        """`attention` may have any scale, and anything on padding.

        A row of NaN is left to the model, and so is one of zeros unless `may_sum_under_one`.
        """
        encoded = self.encode(inputs)
        own = self.decode(encoded)
        return own if attention is None else self.decode(encoded, self._as_own(attention, own))

    def _as_own(self, attention: Tensor, own: Output) -> Tensor:
        batch, queries, segments = shape = own.attention.shape
        weights = torch.as_tensor(attention).to(own.attention)
        if queries == 1 and weights.shape == (batch, segments):
            weights = weights[:, None]
        try:
            weights = weights.broadcast_to(shape).masked_fill(~own.valid, 0)
        except RuntimeError as error:
            expected = f"[batch, queries, segments], which is {[*shape]}"
            raise NoSuchEdit(f"attention: is {[*weights.shape]}, not {expected}.") from error
        unset = (weights.isnan() | ~own.valid).all(-1, keepdim=True)
        if not ((weights.isfinite() & (weights >= 0)) | unset).all():
            raise NoSuchEdit("attention: each weight must be finite and not negative.")
        total, wanted = weights.sum(-1, keepdim=True), own.attention.sum(-1, keepdim=True)
        if self.may_sum_under_one:  # the sum is then part of what is asked
            wanted = total.clamp(max=1)
        else:
            unset = unset | (total == 0)
        scale = _unrounded(wanted) / _unrounded(total).masked_fill(total == 0, 1)
        return torch.where(unset, own.attention if queries == 1 else torch.nan, weights * scale)


def _unrounded(sums: Tensor) -> Tensor:
    """So that weights which sum to 1 pass bit for bit."""
    return sums.masked_fill((sums - 1).abs() < 1e-5, 1)
