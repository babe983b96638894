"""The answer that a map explains, and the scores of it that edits are measured in."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor

OWN_TOP, UNUSED = -1, -2


@dataclass(frozen=True)
class Target:
    """A target has a class in each slot: one label, a span's two ends, or a reply's tokens.

    Its methods take logits of the shape [examples, slots, classes].
    """

    classes: Tensor  # [examples, slots], with `OWN_TOP` for the model's choice, or `UNUSED`
    foils: Tensor | None = None  # [examples], a class to set against the first, or `UNUSED`
    in_log: bool = False  # whether the score is of log-probabilities, and not of logits
    is_fixed: bool = False  # whether edits follow it even where the model answers otherwise
    is_multi_label: bool = False  # whether each class has a sigmoid of its own
    is_lone: bool = False  # whether the model gives one score, such as a similarity, and no classes

    @classmethod
    def of_lone_score(cls, count: int) -> Self:
        return cls(torch.zeros(count, 1, dtype=torch.long), is_multi_label=True, is_lone=True)

    @property
    def is_class(self) -> bool:
        """Whether other examples show what its logit is without it. Mosaics share their tiles."""
        return not (self.in_log or self.is_fixed or self.is_lone) and self.classes.size(1) == 1

    @property
    def has_foils(self) -> bool:
        """Say whether every example has one, so that no other class matters."""
        return self.foils is not None and bool((self.foils != UNUSED).all())

    def take(self, examples: Sequence[int]) -> Self:
        foils = None if self.foils is None else self.foils[[*examples]]
        return replace(self, classes=self.classes[[*examples]], foils=foils)

    def settled(self, logits: Tensor) -> Self:
        """Fill in the model's own choices."""
        return replace(self, classes=logits.argmax(-1).where(self.classes == OWN_TOP, self.classes))

    def score(self, logits: Tensor) -> Tensor:
        score = self._sum(logits.log_softmax(-1) if self.in_log and not self.has_foils else logits)
        if self.foils is None:
            return score
        pair = logits[:, 0].gather(1, torch.stack([self.classes[:, 0], self.foils.relu()], 1))
        return torch.where(self.foils == UNUSED, score, pair[:, 0] - pair[:, 1])

    def followed(self, logits: Tensor) -> Self:
        """Edits follow the model's own answer, so that a wrong label hides nothing."""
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
        """This score does not saturate, and a shift that changes no answer leaves it as it is."""
        if self.is_multi_label or self.has_foils:
            return self.score(logits)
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
        if self.is_multi_label:
            return self._sum(logits).sigmoid()
        return self._sum(logits.log_softmax(-1)).exp()

    def probabilities(self, logits: Tensor) -> Tensor:
        return logits.sigmoid() if self.is_multi_label else logits.softmax(-1)

    def is_right(self, logits: Tensor) -> Tensor:
        """Where there is a wrong answer to set it against, it need only be above that."""
        if self.foils is None:
            return self.is_on_top(logits)
        return torch.where(self.foils == UNUSED, self.is_on_top(logits), self.score(logits) > 0)

    def is_on_top(self, logits: Tensor) -> Tensor:
        if self.is_multi_label:  # a lone score is never wrong
            return (self._sum(logits) > 0) | self.is_lone
        return ((logits.argmax(-1) == self.classes) | (self.classes == UNUSED)).all(1)

    def said(self, logits: Tensor) -> Tensor:
        """Count the slots of the model's own answer. A reply ends at its first wrong token."""
        slots, agreeing = (self.classes != UNUSED).sum(1), logits.argmax(-1) == self.classes
        return slots.minimum(agreeing.cumprod(1).sum(1) + 1) if self.in_log else slots

    def _sum(self, by_class: Tensor) -> Tensor:
        picked = by_class.gather(2, self.classes.relu()[..., None])[..., 0]
        return picked.where(self.classes != UNUSED, 0).sum(1)
