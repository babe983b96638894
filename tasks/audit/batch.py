"""A few examples, ready for the model, with the answer to explain. A batch can go to a worker."""

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import torch
from torch import Tensor

from .layers import Layer
from .model import Model

Run = Callable[[], Tensor]  # gives logits, [examples, slots, classes]

OWN_TOP, UNUSED = -1, -2


@dataclass(frozen=True)
class Answer:
    """A class in each slot: one label, the two ends of a span, or the tokens of a reply."""

    classes: Tensor  # [examples, slots], with `OWN_TOP` for the model's choice, or `UNUSED`
    foils: Tensor | None = None  # [examples], a class to set against the first, or `UNUSED`
    in_log: bool = False  # whether the score is of log-probabilities, and not of logits
    is_fixed: bool = False  # whether edits follow it even where the model answers otherwise

    @property
    def is_class(self) -> bool:
        """Whether other examples show what its logit is without it. Mosaics share their tiles."""
        return not (self.in_log or self.is_fixed) and self.classes.size(1) == 1

    def settled(self, logits: Tensor) -> Self:
        return replace(self, classes=logits.argmax(-1).where(self.classes == OWN_TOP, self.classes))

    def score(self, logits: Tensor) -> Tensor:
        score = self._sum(logits.log_softmax(-1) if self.in_log else logits)
        if self.foils is None:
            return score
        pair = logits[:, 0].gather(1, torch.stack([self.classes[:, 0], self.foils.relu()], 1))
        return torch.where(self.foils == UNUSED, score, pair[:, 0] - pair[:, 1])

    def followed(self, logits: Tensor) -> Self:
        """The answer that edits follow: the model's own, so that a wrong label hides nothing."""
        settled = self.settled(logits)
        if not (self.is_fixed or self.in_log):
            return replace(self, classes=logits.argmax(-1))
        if self.foils is None:
            return settled
        prefers_foil = (self.foils != UNUSED) & (settled.score(logits) < 0)
        classes = torch.where(prefers_foil[:, None], self.foils[:, None], settled.classes)
        foils = torch.where(prefers_foil, settled.classes[:, 0], self.foils)
        return replace(self, classes=classes.where(self.classes != UNUSED, UNUSED), foils=foils)

    def centred_score(self, logits: Tensor) -> Tensor:
        """A score that does not saturate, and that a shift of all the logits leaves as it is."""
        if not self.in_log:
            is_finite = logits.isfinite()
            mean = logits.where(is_finite, 0).sum(-1, True) / is_finite.sum(-1, True)
            return self.score(logits - mean)
        rest = logits.scatter(2, self.classes.relu()[..., None], -torch.inf).logsumexp(2, True)
        return replace(self, in_log=False).score(logits - rest)  # each token's log-odds

    def margins(self, outputs: Sequence[Tensor], no_context: Tensor) -> Tensor:
        """[examples, outputs]. With no foil, an answer that is no longer given keeps no margin.

        Any context makes a fitting word likelier than none does, without saying which word it is.
        """
        gains = torch.stack([self.centred_score(x) for x in outputs], 1)
        gains = gains - self.centred_score(no_context)[:, None]
        counts = torch.stack([self.is_on_top(x) for x in outputs], 1)
        if self.foils is not None:
            counts |= (self.foils != UNUSED)[:, None]
        return gains.where(counts, gains.clamp(max=0))

    def probability(self, logits: Tensor) -> Tensor:
        return self._sum(logits.log_softmax(-1)).exp()

    def is_right(self, logits: Tensor) -> Tensor:
        """Where there is a wrong answer to set it against, it need only be above that."""
        if self.foils is None:
            return self.is_on_top(logits)
        return torch.where(self.foils == UNUSED, self.is_on_top(logits), self.score(logits) > 0)

    def is_on_top(self, logits: Tensor) -> Tensor:
        return ((logits.argmax(-1) == self.classes) | (self.classes == UNUSED)).all(1)

    def said(self, logits: Tensor) -> Tensor:
        """The slots of the model's own answer. A reply is its own up to its first wrong token."""
        slots, agreeing = (self.classes != UNUSED).sum(1), logits.argmax(-1) == self.classes
        return slots.minimum(agreeing.cumprod(1).sum(1) + 1) if self.in_log else slots

    def _sum(self, by_class: Tensor) -> Tensor:
        picked = by_class.gather(2, self.classes.relu()[..., None])[..., 0]
        return picked.where(self.classes != UNUSED, 0).sum(1)


@dataclass(frozen=True, kw_only=True)
class Batch(ABC):
    examples: list[int]
    evidence: Tensor  # [examples, segments]
    sizes: list[int]  # each one's segments, after which comes padding
    layers: tuple[Layer, ...]
    answer: Answer | None  # none if the model has no head

    @abstractmethod
    def ready(self, model: Model) -> Run:
        """It does first whatever work all passes share."""

    @abstractmethod
    def without(self, removed: Tensor) -> Self:
        """With those segments, [examples, segments], taken out of the input."""

    def shortened(self) -> Self:
        """The same answer from as few queries as can give it. Rollouts need them all."""
        return self

    def attribute(self, name: str, model: Model, answer: Answer) -> Tensor:
        raise NotImplementedError(name)

    def to(self, device: torch.device) -> Self:
        return _moved(self, device)


def _moved(value: Any, device: torch.device) -> Any:
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        fields = {x.name: getattr(value, x.name) for x in dataclasses.fields(value)}
        return replace(value, **_moved(fields, device))
    if isinstance(value, dict):
        return {key: _moved(x, device) for key, x in value.items()}
    if isinstance(value, tuple):
        return tuple(_moved(x, device) for x in value)
    return value.to(device) if isinstance(value, Tensor) else value
