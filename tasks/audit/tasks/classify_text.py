"""A classifier of texts. The score to explain is the label's logit."""

from dataclasses import dataclass, replace
from typing import Any

from torch import Tensor

from ...datasets.marked_texts import MarkedTexts, Text
from ..model import Model, as_classes
from ..prompts import Prompt, as_prompt, tokenize
from ..queries import QuerySet
from ..target import OWN_TOP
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
        self.examine(prompts, finds_row=True)
        classes, labels = (
            self.model.classes,
            ["" if x.label is None else x.label for x in kept.texts],
        )
        known = self.model.find_classes(labels, len(classes), kept.place)
        wanted = (known.get(label, OWN_TOP) for label in labels)
        prompts = [replace(x, wanted=(y,)) for x, y in zip(prompts, wanted, strict=True)]
        return self.as_queries(
            kept, prompts, self.row_in_words, decode=lambda _, x: classes[x[0]], classifies=True
        )
