"""What taggers and masked language models share: an answer that is read at one token."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..datasets.marked_texts import Text
from .batch import at_places
from .prompts import Prompt
from .texts import TextTask
from .tokens import Collator, TokenBatch


@dataclass(frozen=True, kw_only=True)
class AtTokenBatch(TokenBatch):
    places: Tensor  # [examples], of that token

    def read(self, output: Any) -> Tensor:
        return at_places(output.logits, self.places[:, None])


class AtTokenCollator(Collator):
    batch_class = AtTokenBatch

    def query(self, prompt: Prompt) -> np.ndarray:
        assert prompt.asking is not None
        return prompt.asking

    def own_fields(self, prompts: Sequence[Prompt], tokens: dict[str, Tensor]) -> dict[str, Any]:
        return {"places": torch.tensor([self.query(x).argmax() for x in prompts])}


class AtToken(TextTask):
    """Its `encode` marks that token in the prompt's `asking`."""

    collator_class = AtTokenCollator

    def fit(self, text: Text, prompt: Prompt, seed: int) -> Prompt:
        """The window must hold that token as well as the evidence."""
        place, widened = self.collator.query(prompt).argmax(), prompt.evidence.copy()
        beside = prompt.segments[max(0, place - 1) : place + 2]
        if widened.any():
            widened[[x for x in beside if x >= 0 and not widened[x]]] = -1  # for the cut alone
        cut = super().fit(text, replace(prompt, evidence=widened), seed)
        return replace(cut, evidence=cut.evidence.clip(min=0))

    def cues(self, prompt: Prompt) -> list[np.ndarray]:
        """Attention that only stays near its own token must not pass for pointing."""
        segments, firsts = np.unique(prompt.segments, return_index=True)
        offsets = firsts[segments >= 0] - self.collator.query(prompt).argmax()
        before, after = (np.where(x > 0, 1 / x.clip(min=1), 0) for x in (-offsets, offsets))
        return [-abs(offsets), before, after]
