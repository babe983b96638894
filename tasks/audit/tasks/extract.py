"""A model that answers a question with a span of the text. The score is its two ends' logits."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ...datasets.marked_texts import MarkedTexts, Text, Unusable
from ..prompts import Prompt, as_prompt, tokenize
from ..queries import QuerySet
from ..target import OWN_TOP
from ..task import Architecture
from ..texts import TextTask
from ..tokens import Collator, TokenBatch

_A_POSITION = "Its answer is a position, which the gap that the evidence leaves would still mark."


@dataclass(frozen=True, kw_only=True)
class SpanBatch(TokenBatch):
    def read(self, output: Any) -> Tensor:
        ends = torch.stack([output.start_logits, output.end_logits], 1)
        return ends.masked_fill(self.segments[:, None] < 0, -torch.inf)


class SpanCollator(Collator):
    batch_class = SpanBatch

    def query(self, prompt: Prompt) -> np.ndarray:
        assert prompt.asking is not None
        return prompt.asking


class Extract(TextTask):
    name, kind, heads, collator_class = "extract", "span", ("QuestionAnswering",), SpanCollator

    @classmethod
    def allows(cls, architecture: Architecture) -> bool:
        return super().allows(architecture) and "pictures" not in architecture.inputs

    def encode(self, text: Text) -> Prompt:
        if not text.question:
            raise Unusable("with no question, which this model needs")
        return as_prompt(text, tokenize(self.tokenizer, text.question, text.text, own=1))

    def fit(self, text: Text, prompt: Prompt, seed: int) -> Prompt:
        prompt = super().fit(text, prompt, seed)
        return replace(prompt, wanted=_span_of(text, prompt))

    def ask(self, kept: MarkedTexts, prompts: list[Prompt]) -> QuerySet:
        def decode(example: int, ends: list[int]) -> str:
            span = prompts[example].tokens["input_ids"][ends[0] : ends[-1] + 1]
            return self.tokenizer.decode(span.tolist()).strip()

        self.examine(prompts)
        query = "the question's tokens, averaged"
        return self.as_queries(kept, prompts, query, decode=decode, no_shortcut=_A_POSITION)


def _span_of(text: Text, prompt: Prompt) -> tuple[int, int]:
    """Find the answer's first and last token, if it stands in the evidence."""
    answer, (lefts, rights) = (text.answer or "").strip(), prompt.offsets.T
    starts = [text.text.find(answer, *x) for x in text.spans if answer]
    for start in (x for x in starts if x >= 0):
        own = (rights > start) & (lefts < start + len(answer)) & (prompt.segments >= 0)
        if own.any():
            return int(own.argmax()), int(np.flatnonzero(own)[-1])
    return OWN_TOP, OWN_TOP
