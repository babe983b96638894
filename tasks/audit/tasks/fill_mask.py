"""A masked language model. The score to explain is the answer's logit, at the mask."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ...datasets.marked_texts import MarkedTexts, Text, Unusable
from ..model import Model
from ..prompts import Prompt, as_prompt, tokenize
from ..queries import QuerySet
from ..target import OWN_TOP
from ..task import Architecture
from ..texts import TextTask
from ..tokens import Collator, TokenBatch
from .encode_text import EncodeText


@dataclass(frozen=True, kw_only=True)
class MaskedBatch(TokenBatch):
    places: Tensor  # [examples], of the mask

    def read(self, output: Any) -> Tensor:
        return output.logits.take_along_dim(self.places[:, None, None], 1)


class MaskedCollator(Collator):
    batch_class = MaskedBatch

    def query(self, prompt: Prompt) -> np.ndarray:
        return prompt.tokens["input_ids"] == self.model.processor.mask_token_id

    def own_fields(self, prompts: Sequence[Prompt], tokens: dict[str, Tensor]) -> dict[str, Any]:
        return {"places": torch.tensor([self.query(x).argmax() for x in prompts])}


class FillMask(EncodeText):
    name, heads, collator_class = "fill-mask", ("MaskedLM",), MaskedCollator

    @classmethod
    def fits(cls, architecture: Architecture) -> bool:
        return (
            architecture.head == "MaskedLM" and architecture.is_trained and cls.allows(architecture)
        )

    @classmethod
    def adapt(cls, model: Model) -> Model:
        return model

    @cached_property
    def forbidden(self) -> set[str]:
        return super().forbidden - {self.tokenizer.mask_token}

    def instead(self, given: MarkedTexts) -> type[TextTask] | None:
        mask = self.tokenizer.mask_token
        return None if mask and any(mask in x.text for x in given.texts) else EncodeText

    def encode(self, text: Text) -> Prompt:
        mask = self.tokenizer.mask_token
        if (count := text.text.count(mask)) != 1:
            raise Unusable(f"that have {'more than one' if count else 'no'} {mask}")
        encoded = tokenize(self.tokenizer, text.text)
        ids, wanted = encoded.tokens["input_ids"], OWN_TOP
        is_mask = ids == self.tokenizer.mask_token_id
        if text.answer:  # in its place, since a word's token may hold the space before it
            filled = tokenize(self.tokenizer, text.text.replace(mask, text.answer)).tokens[
                "input_ids"
            ]
            if len(filled) != len(ids) or filled[is_mask] == self.tokenizer.unk_token_id:
                raise Unusable("whose answer is not one of the model's tokens")
            wanted = int(filled[is_mask][0])
        encoded.offsets[is_mask] = -1  # it is the query, and so no segment
        return as_prompt(text, encoded, wanted=(wanted,))

    def fit(self, text: Text, prompt: Prompt, seed: int) -> Prompt:
        """The window must hold the mask as well as the evidence."""
        place, widened = self.collator.query(prompt).argmax(), prompt.evidence.copy()
        beside = prompt.segments[max(0, place - 1) : place + 2]
        widened[[x for x in beside if x >= 0 and not widened[x]]] = -1  # for the cut alone
        cut = super().fit(text, replace(prompt, evidence=widened), seed)
        return replace(cut, evidence=cut.evidence.clip(min=0))

    def ask(self, kept: MarkedTexts, prompts: list[Prompt]) -> QuerySet:
        self.examine(prompts)
        return self.as_queries(kept, prompts, "the mask token")
