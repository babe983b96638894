"""What a model must offer so that its attention can be scored and edited."""

from abc import ABC, abstractmethod
from typing import Any, Generic, NamedTuple, TypeVar

from torch import Tensor, nn

Inputs = TypeVar("Inputs")
Encoded = TypeVar("Encoded")


class Output(NamedTuple):
    prediction: Any  # logits [batch, classes] for a classifier; otherwise its study says
    attention: Tensor  # [batch, queries, segments], the weights behind the prediction
    valid: Tensor  # [batch, queries, segments], False on padding


class AttentionModel(nn.Module, ABC, Generic[Inputs, Encoded]):
    """A model cut in two at its attention, so that an edit repeats only the second half."""

    @abstractmethod
    def encode(self, inputs: Inputs) -> Encoded:
        """Do all the work that does not depend on the attention."""

    @abstractmethod
    def decode(self, encoded: Encoded, attention: Tensor | None = None) -> Output:
        """Attend and predict. `attention` [batch, queries, segments] replaces the model's own.

        Where there are several queries, a row of NaN leaves that one to the model.
        """

    def forward(self, inputs: Inputs, attention: Tensor | None = None) -> Output:
        return self.decode(self.encode(inputs), attention)
