"""A model that tags each word, as for named entities. The score is one word's logit for its tag."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from ...core.errors import InputError
from ...datasets.maps.groups import numbered
from ...datasets.marked_texts import MarkedTexts, Text, Unusable
from ...datasets.marked_texts.words import find_words
from ...datasets.unmarked import padded_texts
from ..at_token import AtToken
from ..model import Model
from ..prompts import Prompt, as_prompt, tokenize
from ..queries import QuerySet
from ..task import with_labels

OUTSIDE = "O"  # the tag of a word that is in no entity


class Tag(AtToken):
    name, kind, heads, sets = "tag", "encoder", ("TokenClassification",), ("names",)
    options = ("classes",)

    @classmethod
    def adapt(cls, model: Model) -> Model:
        return with_labels(model)

    def open(self, data: Any) -> QuerySet:
        self.model = self.model.with_classes(self.request.options.classes, len(self.model.classes))
        if not self.request.has_evidence:
            texts = {x.name: x for x in data.texts}.values()
            if not (tagged := [word for x in texts for word in self._entities(x)]):
                raise InputError(f"{self.model.name}: tags every word of the inputs {OUTSIDE}.")
            data = padded_texts(tagged)
        return super().open(data)

    def question_for(self, text: Text, instruction: str | None) -> Text:
        """The model is not shown this question. It tells the page's reader which word is meant."""
        return replace(text, question=text.word and f"What is “{text.text[slice(*text.word)]}”?")

    def encode(self, text: Text) -> Prompt:
        """A word's tag is that of its first token, as taggers are trained."""
        if not text.word:
            raise Unusable("with no `word` to tag, or with one that is not in the text just once")
        encoded, (start, end) = tokenize(self.tokenizer, text.text), text.word
        lefts, rights = encoded.offsets.T
        if not (inside := (rights > start) & (lefts < end)).any():
            raise Unusable("whose `word` is in none of the model's tokens")
        return as_prompt(text, encoded._replace(asking=inside & (inside.cumsum() == 1)))

    def ask(self, kept: MarkedTexts, prompts: list[Prompt]) -> QuerySet:
        self.examine(prompts)
        return self.as_queries(
            *(kept, self.with_labels(kept, prompts), "the tagged word's first token"),
            decode=lambda _, said: self.model.classes[said[0]],
            classifies=True,
            sources=numbered(x.text for x in kept.texts),
        )

    @torch.no_grad()
    def _entities(self, text: Text) -> Iterator[Text]:
        """Give the text once for each word that the model does not tag as outside."""
        encoded = tokenize(self.tokenizer, text.text)
        if len(encoded.offsets) > self.window:
            raise InputError(f"{text.name}: is past the model's window of {self.window:,} tokens.")
        ids = torch.tensor(encoded.tokens["input_ids"][None], device=self.model.device).long()
        tags = self.model.module(input_ids=ids).logits[0].argmax(1).tolist()
        for number, (start, end) in enumerate(find_words(text.text).tolist(), 1):
            if self.model.classes[tags[np.argmax(encoded.offsets[:, 1] > start)]] != OUTSIDE:
                yield replace(text, name=f"{text.name}, word {number}", word=(start, end))
