"""What the tasks that write text share: an answer's tokens, and the model's own reply."""

import re
import unicodedata
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import torch

from ..datasets.marked_texts import MarkedTexts, Text, Unusable
from ..metrics.answers import score_reply
from .batch import Batch, at_places
from .model import Model
from .prompts import Prompt
from .queries import QuerySet
from .slices import Slice
from .target import OWN_TOP
from .texts import TextTask
from .tokens import TokenBatch

LONGEST_REPLY = 32  # tokens, unless the given answer is longer
REPLIES_AT_ONCE = 16
GREEDY = {  # whatever the model's own generation config says
    **{"do_sample": False, "num_beams": 1, "num_return_sequences": 1, "min_length": 0},
    **{"repetition_penalty": 1.0, "no_repeat_ngram_size": 0, "return_dict_in_generate": False},
    **dict.fromkeys(("temperature", "top_p", "top_k", "max_length", "forced_eos_token_id")),
}


@dataclass(frozen=True, kw_only=True)
class WritingBatch(TokenBatch):
    places: torch.Tensor  # [examples, slots], of the logits that give the answer

    def read(self, output: Any) -> torch.Tensor:
        return at_places(output.logits, self.places)

    @abstractmethod
    def generate(self, model: Model, **settings: Any) -> torch.Tensor:
        """Give the tokens that the model writes after each prompt."""


@dataclass(frozen=True, kw_only=True)
class ReplySlice(Slice[dict[int, list[int]]]):
    limits: dict[int, int]  # by example, the most tokens that there is room for
    line_breaks: tuple[int, ...]  # tokens

    @torch.no_grad()
    def measure(self, model: Model, batch: Batch) -> dict[int, list[int]]:
        assert isinstance(batch, WritingBatch)
        module: Any = model.module
        own = np.ravel(module.generation_config.eos_token_id or []).tolist()
        ends = [*own, *self.line_breaks]
        most = min(self.limits[x] for x in batch.examples)
        settings = {
            "max_new_tokens": most,
            "eos_token_id": ends or None,
            "pad_token_id": [*ends, 0][0],
        }
        replies = batch.generate(model, **GREEDY, **settings).tolist()
        counts = [next((n for n, x in enumerate(reply) if x in ends), most) for reply in replies]
        return {k: x[: max(n, 1)] for k, x, n in zip(batch.examples, replies, counts, strict=True)}


class WritingTask(TextTask):
    measure = "log-probability"
    query: str  # in words

    def question_for(self, text: Text, instruction: str | None) -> Text:
        """A model that is asked for a label must say it."""
        if not (question := text.question or instruction):
            return text
        label = text.label if isinstance(text.label, str) else None
        return replace(text, question=question, answer=text.answer or label)

    def room_for_reply(self, prompt: Prompt) -> int:
        return self.window

    def notes(self, texts: Sequence[Text]) -> Iterator[str]:
        yield from ()

    def ask(self, kept: MarkedTexts, prompts: list[Prompt]) -> QuerySet:
        self.examine(prompts)
        texts, explains_own = kept.texts, self.request.options.generate
        # A text that is only continued, or a choice between two answers, has no reply to score.
        asked = [n for n, x in enumerate(texts) if explains_own or (x.question and not x.foil)]
        replies = self._generate(prompts, asked if hasattr(self.model.module, "generate") else [])
        answered, rows = np.array([x.wanted[0] != OWN_TOP for x in prompts]), {}
        for example, reply in replies.items():
            text = texts[example]
            reply = self._first_sentence(reply) if text.lead or not text.question else reply
            said = self.tokenizer.decode(reply, skip_special_tokens=True).strip()
            rows[example] = {"prediction": said, **score_reply(said, text.answer)}
            if explains_own or not answered[example]:
                prompts[example] = replace(prompts[example], wanted=tuple(reply), foil=Prompt.foil)
        notes = [*self.notes(texts)]
        if rows:
            notes.append(
                f"The model's replies are greedy, to the end of a line or {LONGEST_REPLY} tokens. "
                "Accuracy is their exact match, without case, punctuation or articles."
            )
        table = pd.DataFrame.from_dict(rows, orient="index") if rows else None
        return self.as_queries(kept, prompts, self.query, notes, answered=answered, replies=table)

    def answer_from(self, ids: np.ndarray, first: int, answer: str) -> int:
        """Find the answer's first token that is more than a space."""
        while first < len(ids) and not self.tokenizer.decode(ids[first : first + 1]).strip():
            first += 1
        if _plain(self.tokenizer.decode(ids[first:])) != _plain(answer):
            raise Unusable("whose answer the model's tokens cannot spell")
        return first

    def _generate(self, prompts: Sequence[Prompt], examples: list[int]) -> dict[int, list[int]]:
        bare = {x: replace(prompts[x], wanted=(OWN_TOP,)) for x in examples}
        order, found = sorted(bare, key=lambda x: len(bare[x].segments)), {}
        breaks = (self.tokenizer.encode(x, add_special_tokens=False) for x in ("\n", "\n\n"))
        breaks = tuple(x[0] for x in breaks if len(x) == 1 and "\n" in self.tokenizer.decode(x))

        def cut(part: list[int]) -> ReplySlice:
            wanted = {x: max(LONGEST_REPLY, len(prompts[x].wanted) + 1) for x in part}
            limits = {k: max(1, min(x, self.room_for_reply(bare[k]))) for k, x in wanted.items()}
            batches = [*self.collator.batches(bare, part)]
            return ReplySlice(batches=batches, limits=limits, line_breaks=breaks)

        parts = (order[x : x + REPLIES_AT_ONCE] for x in range(0, len(order), REPLIES_AT_ONCE))
        for batches in self.request.runner_of(self.model)(map(cut, parts)):
            found |= {example: reply for batch in batches for example, reply in batch.items()}
            self.request.display.progress("replies", len(found), len(order))
        return found

    def _first_sentence(self, reply: list[int]) -> list[int]:
        ends = (
            n for n, x in enumerate(reply) if re.search(r"[.!?。\n]", self.tokenizer.decode([x]))
        )
        return reply[: next(filter(None, ends), None)]


def against(first: int, foil: int) -> dict[str, Any]:
    if first == foil:
        raise Unusable("whose right and wrong answers start with the same token")
    return {"wanted": (int(first),), "foil": int(foil)}


def with_question(text: Text) -> str:
    return f"{text.text}\n\n{text.question}" if text.question else text.text


def _plain(text: str) -> str:
    """Give a text as any tokeniser leaves it: without case, accents or spaces."""
    letters = unicodedata.normalize("NFKD", text).casefold()
    return "".join(x for x in letters if not x.isspace() and not unicodedata.combining(x))
