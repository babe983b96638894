"""A classifier of texts. The score to explain is the label's logit."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np
from torch import Tensor

from ...core.errors import InputError
from ...datasets.marked_texts import MarkedTexts, Text
from ..model import Model, as_classes
from ..prompts import Prompt, as_prompt, tokenize
from ..queries import QuerySet
from ..regions import Paste, Region, Regions, Window
from ..task import Request, with_labels
from ..texts import TextTask
from ..tokens import Collator, TokenBatch


@dataclass(frozen=True, kw_only=True)
class ClassBatch(TokenBatch):
    def read(self, output: Any) -> Tensor:
        return as_classes(output["logits"])[:, None]


class ClassCollator(Collator):
    batch_class = ClassBatch


class ClassifyText(TextTask):
    name, kind, heads = "classify-text", "encoder", ("SequenceClassification",)
    options, collator_class = ("classes", "multi_label"), ClassCollator

    def __init__(self, model: Model, request: Request) -> None:
        model = model.with_classes(request.options.classes, len(model.classes))
        is_multi_label = model.is_multi_label or request.options.multi_label
        super().__init__(replace(model, is_multi_label=is_multi_label), request)

    @classmethod
    def adapt(cls, model: Model) -> Model:
        config = model.config.get_text_config()
        if getattr(config, "pad_token_id", None) is None:  # by it a decoder finds the last token
            end = getattr(config, "eos_token_id", None)
            config.pad_token_id = end[0] if isinstance(end, list) else end
        return with_labels(model)

    def encode(self, text: Text) -> Prompt:
        return as_prompt(text, tokenize(self.tokenizer, text.text, text.question))

    def ask(self, kept: MarkedTexts, prompts: list[Prompt]) -> QuerySet:
        is_lone, is_paired = self.model.config.num_labels == 1, any(x.question for x in kept.texts)
        if is_lone and is_paired and not self.request.options.task:
            raise InputError(
                f"{self.model.name}: gives one logit for a pair of texts. Choose --task rerank, "
                "which puts the question first, or --task classify-text, which puts it second."
            )
        self.examine(prompts, finds_row=True)
        prompts = self.with_labels(kept, prompts)
        return self.as_queries(
            *(kept, prompts, self.row_in_words),
            decode=lambda _, said: self.model.classes[said[0]],
            classifies=True,
            regions=WordRegions(self, kept.texts, prompts),
        )


class WordRegions(Regions):
    def __init__(
        self, task: ClassifyText, texts: Sequence[Text], prompts: Sequence[Prompt]
    ) -> None:
        self._task, self._texts, self._prompts = task, texts, prompts

    def batches(self, examples: Sequence[int]) -> Iterator[TokenBatch]:
        return self._task.collator.batches(self._prompts, examples)

    def group(self, found: Mapping[int, Region]) -> list[str]:
        return [self._words(k)[x.window.left].strip().casefold() for k, x in found.items()]

    def describe(self, example: int, window: Window, is_shown: bool) -> dict[str, Any]:
        """A text is one row, on which the word has its share of the characters."""
        word, length = self._words(example)[window.left].strip(), len(self._texts[example].text)
        start = self._prompts[example].edges[window.left]
        return {
            "word": word,
            "x": start / length,
            "y": 0.0,
            "width": len(word) / length,
            "height": 1.0,
        }

    def pasted(self, pastes: Sequence[Paste]) -> Iterator[TokenBatch]:
        return self._task.collator.batches([*map(self._paste, pastes)], range(len(pastes)))

    def _paste(self, paste: Paste) -> Prompt:
        """The word goes as far into the receiver as it stood in the text where it was found."""
        words, word = self._words(paste.receiver), ""
        share = (paste.window.left + 0.5) / len(self._words(paste.found_in))
        if paste.source is not None:
            source, free = self._words(paste.source), self._prompts[paste.source].evidence == 0
            distances = abs(np.arange(len(source)) + 0.5 - share * len(source))
            word = source[np.where(free, distances, np.inf).argmin()].strip()
        if paste.cleared and len(words) > 1:
            del words[paste.cleared.left]
        place = int(share * (len(words) + 1))
        before = "".join(words[:place]).rstrip()
        edited = " ".join(filter(None, (before, word, "".join(words[place:]))))
        # It is marked as evidence so that a text which is now too long is cut round it.
        spans = [(max(0, len(before) - 1), len(before) + len(word) + 1)]
        text = replace(self._texts[paste.receiver], text=edited, spans=spans)
        return self._task.fit(text, self._task.encode(text), paste.receiver)

    def _words(self, example: int) -> list[str]:
        return [self._texts[example].text[x:y] for x, y in pairwise(self._prompts[example].edges)]
