"""An encoder of text with no head. It gives no answer, so only its attention is judged."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from torch import Tensor

from ...datasets.marked_texts import MarkedTexts, Text
from ..batch import Run
from ..methods import Need
from ..model import Model
from ..prompts import Prompt, as_prompt, tokenize
from ..queries import NO_ANSWER, QuerySet
from ..task import with_part
from ..texts import TextTask
from ..tokens import Collator, TokenBatch


@dataclass(frozen=True, kw_only=True)
class FeatureBatch(TokenBatch):
    pools_itself: bool

    def bind(self, model: Model) -> Run:
        """A narrower task that gave way to this one has left its head on."""
        return super().bind(replace(model, module=_encoder(model.module)))

    def read(self, output: Any) -> Tensor:
        return (
            output.pooler_output[:, None] if self.pools_itself else output.last_hidden_state[:, :1]
        )


class FeatureCollator(Collator):
    batch_class = FeatureBatch

    def query(self, prompt: Prompt) -> np.ndarray:
        return super().query(prompt) if prompt.asking is None else prompt.asking

    def target(self, prompts: Sequence[Prompt]) -> None:
        return None

    def own_fields(self, prompts: Sequence[Prompt], tokens: dict[str, Tensor]) -> dict[str, Any]:
        return {"pools_itself": _pools_itself(self.model)}


class EncodeText(TextTask):
    name, kind, collator_class = "encode-text", "encoder", FeatureCollator

    @classmethod
    def adapt(cls, model: Model) -> Model:
        return with_part(model, _encoder)

    def encode(self, text: Text) -> Prompt:
        question = None if _pools_itself(self.model) else text.question
        return as_prompt(text, tokenize(self.tokenizer, text.text, question))

    def ask(self, kept: MarkedTexts, prompts: list[Prompt]) -> QuerySet:
        self.examine(prompts, finds_row=_pools_itself(self.model))
        query = (
            self.row_in_words if prompts[0].asking is None else "the question's tokens, averaged"
        )
        return self.as_queries(kept, prompts, query, lacking={Need.ANSWER: NO_ANSWER})


def _pools_itself(model: Model) -> bool:
    """A tower that was trained against pictures has one token stand for the text."""
    is_tower = type(model.config).base_config_key == "text_config"
    return is_tower and hasattr(model.module, "final_layer_norm")


def _encoder(module: Any) -> Any:
    if module.config.is_encoder_decoder:
        module = module.get_encoder()
        module.config = copy.deepcopy(module.config)  # its untrained self is built from the whole
        module.config.is_encoder_decoder = False
    return getattr(module, "text_model", module).base_model
