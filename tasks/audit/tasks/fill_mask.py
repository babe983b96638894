"""A masked language model. The score to explain is the answer's logit, at the mask."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from ...datasets.marked_texts import MarkedTexts, Text, Unusable
from ...datasets.marked_texts.words import joined
from ..at_token import AtToken
from ..model import Model
from ..prompts import Prompt, as_prompt, tokenize
from ..queries import QuerySet
from ..replies import against
from ..task import Architecture
from ..texts import TextTask
from .encode_text import EncodeText


class FillMask(AtToken, EncodeText):
    name, heads = "fill-mask", ("MaskedLM",)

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
        texts = (self.question_for(x, given.instruction).text for x in given.texts)
        mask = self.tokenizer.mask_token
        return None if mask and any(mask in x for x in texts) else EncodeText

    def question_for(self, text: Text, instruction: str | None) -> Text:
        """A text that its answer continues, as in `ioi`, gets the mask at its end."""
        mask = self.tokenizer.mask_token
        if not (mask and text.answer) or text.question or instruction or mask in text.text:
            return text
        return replace(text, text=f"{joined(text.text, mask)}.")

    def encode(self, text: Text) -> Prompt:
        mask = self.tokenizer.mask_token
        if (count := text.text.count(mask) if mask else 0) != 1:
            raise Unusable(
                f"that [has|have] {'more than one' if count else 'no'} {mask or 'mask token'}"
            )
        encoded = tokenize(self.tokenizer, text.text)
        is_mask = encoded.tokens["input_ids"] == self.tokenizer.mask_token_id
        encoded.offsets[is_mask] = -1  # it is the query, and so no segment
        prompt = as_prompt(text, encoded._replace(asking=is_mask))
        match [self._token_of(x, text, is_mask) for x in (text.answer, text.foil) if x]:
            case [answer]:
                return replace(prompt, wanted=(answer,))
            case [answer, foil]:
                return replace(prompt, **against(answer, foil))
        return prompt

    def ask(self, kept: MarkedTexts, prompts: list[Prompt]) -> QuerySet:
        self.examine(prompts)
        return self.as_queries(kept, prompts, "the mask token")

    def _token_of(self, answer: str, text: Text, is_mask: np.ndarray) -> int:
        """It is tokenised in its place, since a word's token may hold the space before it."""
        filled = text.text.replace(self.tokenizer.mask_token, answer)
        ids = tokenize(self.tokenizer, filled).tokens["input_ids"]
        if len(ids) != len(is_mask) or ids[is_mask] == self.tokenizer.unk_token_id:
            raise Unusable("whose answer is not one of the model's tokens")
        return int(ids[is_mask][0])
