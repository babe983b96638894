"""A model that embeds a query and a passage apart. The score is the cosine of the two."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ...core.errors import InputError
from ...datasets.marked_texts import MarkedTexts, Text, Unusable
from ..batch import Run
from ..model import Model
from ..prompts import Prompt, as_prompt, tokenize
from ..queries import QuerySet
from ..target import Target
from ..task import Architecture, Request
from ..texts import TextTask
from ..tokens import Collator, TokenBatch, stack
from .encode_text import EncodeText

MODULES = "modules.json"  # which sentence-transformers saves
ROWS = {"mean": None, "cls": 0, "lasttoken": -1}  # by the kind of pooling


class Recipe(NamedTuple):
    """This is what sentence-transformers does round the model."""

    pooling: str = "mean"
    before_query: str = ""
    before_passage: str = ""
    longest: int | None = None  # tokens


@dataclass(frozen=True, kw_only=True)
class SimilarityBatch(TokenBatch):
    row: int | None

    def bind(self, model: Model) -> Run:
        """Only the passage is read and edited, so the query is embedded once, here."""
        with torch.no_grad():
            query = self._pool(model.module(**self.others), self.others["attention_mask"])
        return lambda: functional.cosine_similarity(self.read(model.module(**self.tokens)), query)[
            :, None, None
        ]

    def read(self, output: Any) -> Tensor:
        return self._pool(output, self.tokens["attention_mask"])

    def _pool(self, output: Any, mask: Tensor) -> Tensor:
        states = output.last_hidden_state
        if self.row is None:
            return (states * mask[..., None]).sum(1) / mask.sum(1, keepdim=True).clip(min=1)
        rows = mask.cumsum(1).argmax(1) if self.row else mask.new_zeros(len(mask))
        return states[range(len(states)), rows]


class SimilarityCollator(Collator):
    batch_class = SimilarityBatch

    def target(self, prompts: Sequence[Prompt]) -> Target:
        return Target.of_lone_score(len(prompts))

    def own_fields(self, prompts: Sequence[Prompt], tokens: dict[str, Tensor]) -> dict[str, Any]:
        ids = stack([x.started for x in prompts], self.model.processor.pad_token_id or 0)
        mask = stack([np.ones(len(x.started)) for x in prompts], 0)
        return {"others": {"input_ids": ids, "attention_mask": mask}, "row": self.row}


class Embed(EncodeText):
    name, collator_class, measure = "embed", SimilarityCollator, "cosine similarity"

    def __init__(self, model: Model, request: Request) -> None:
        super().__init__(model, request)
        self.recipe = _read_recipe(model)
        self.collator.row = ROWS[self.recipe.pooling]
        if request.options.curves:
            raise InputError("--curves: is for an answer's probability, and a cosine has none.")

    @classmethod
    def fits(cls, architecture: Architecture) -> bool:
        repository = architecture.repository
        return super().fits(architecture) and bool(repository and repository.has_extra(MODULES))

    @cached_property
    def window(self) -> int:
        return min(super().window, self.recipe.longest or super().window)

    def instead(self, given: MarkedTexts) -> type[TextTask] | None:
        return None if any(x.question for x in given.texts) else EncodeText

    def encode(self, text: Text) -> Prompt:
        if not text.question:
            raise Unusable("with no question, which is an embedder's query")
        query = self.tokenizer(self.recipe.before_query + text.question, verbose=False)["input_ids"]
        if len(query) > self.window:
            raise Unusable("whose question is longer than the model's window")
        before = self.recipe.before_passage
        encoded = tokenize(self.tokenizer, before + text.text)
        offsets = np.where(encoded.offsets[:, 1:] > len(before), encoded.offsets - len(before), -1)
        return as_prompt(text, encoded._replace(offsets=offsets), started=tuple(query))

    def ask(self, kept: MarkedTexts, prompts: list[Prompt]) -> QuerySet:
        self.examine(prompts)
        steps = f"{self.recipe.pooling} pooling"
        if self.recipe.before_query or self.recipe.before_passage:
            steps += ", and “{1}” before a query and “{2}” before a passage".format(*self.recipe)
        self.model = replace(self.model, preprocessing=f"{self.model.preprocessing}, {steps}")
        return self.as_relevance(kept, prompts)


def _read_recipe(model: Model) -> Recipe:
    """A model that sentence-transformers did not save is pooled by the mean, as it is there."""
    if not ((repository := model.repository) and repository.has_extra(MODULES)):
        return Recipe()

    def read(file: str) -> dict[str, Any]:
        return repository.read(file) if repository.has(file) else {}

    steps = {x["type"].rpartition(".")[2]: x["path"] for x in repository.read(MODULES, list)}
    pooling = read(f"{steps.get('Pooling')}/config.json")
    flags = (k.split("_", 2)[2] for k, x in pooling.items() if k.startswith("pooling_mode_") and x)
    mode = (
        str(pooling.get("pooling_mode") or "+".join(flags))
        .removesuffix("_tokens")
        .removesuffix("_token")
    )
    lacking = [*(steps.keys() - {"Transformer", "Pooling", "Normalize"})]
    lacking += [f"{mode} pooling"] * (mode not in ROWS)
    lacking += ["pooling without its prompt"] * (not pooling.get("include_prompt", True))
    if lacking:
        advice = "--task encode-text audits its attention alone."
        raise InputError(f"{model.name}: has {lacking[0]}, which we cannot follow. {advice}")
    prompts = read("config_sentence_transformers.json").get("prompts") or {}
    passage = next(filter(None, map(prompts.get, ("document", "passage", "corpus"))), "")
    longest = read("sentence_bert_config.json").get("max_seq_length")
    return Recipe(mode, prompts.get("query") or "", passage, longest)
