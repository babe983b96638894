"""A cross-encoder that says how relevant a passage is to a query. The score is that logit."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from torch import Tensor

from ...datasets.marked_texts import MarkedTexts, Text, Unusable
from ..prompts import Prompt, as_prompt, tokenize
from ..queries import QuerySet
from ..target import Target
from ..task import Architecture
from ..tokens import Collator, TokenBatch
from .classify_text import ClassifyText

_MARKS = ("sbert_ce_default_activation_function", "sentence_transformers")  # in its config


@dataclass(frozen=True, kw_only=True)
class RelevanceBatch(TokenBatch):
    def read(self, output: Any) -> Tensor:
        return output["logits"][:, None]


class RelevanceCollator(Collator):
    batch_class = RelevanceBatch

    def target(self, prompts: Sequence[Prompt]) -> Target:
        return Target.of_lone_score(len(prompts))


class Rerank(ClassifyText):
    name, options, collator_class = "rerank", (), RelevanceCollator
    measure = "relevance logit"

    @classmethod
    def allows(cls, architecture: Architecture) -> bool:
        return super().allows(architecture) and architecture.config.num_labels == 1

    @classmethod
    def fits(cls, architecture: Architecture) -> bool:
        return super().fits(architecture) and any(hasattr(architecture.config, x) for x in _MARKS)

    def encode(self, text: Text) -> Prompt:
        if not text.question:
            raise Unusable("with no question, which is a reranker's query")
        return as_prompt(text, tokenize(self.tokenizer, text.question, text.text, own=1))

    def ask(self, kept: MarkedTexts, prompts: list[Prompt]) -> QuerySet:
        self.examine(prompts, finds_row=True)
        return self.as_relevance(kept, prompts)
