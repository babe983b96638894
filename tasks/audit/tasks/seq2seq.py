"""An encoder-decoder that writes text. Its cross-attention is read while it writes the answer."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ...core.errors import InputError, unknown
from ...datasets.marked_texts import Text, Unusable
from ..model import Model
from ..prompts import Prompt, as_prompt, tokenize
from ..replies import WritingBatch, WritingTask, against, with_question
from ..target import OWN_TOP
from ..task import GENERATION, Architecture
from ..tokens import Collator, stack


@dataclass(frozen=True, kw_only=True)
class DecodedBatch(WritingBatch):
    def generate(self, model: Model, **settings: Any) -> Tensor:
        module: Any = model.module
        started = self.others["decoder_input_ids"][:, : int(self.places.min()) + 1]
        inputs = {name: self.tokens[name] for name in ("input_ids", "attention_mask")}
        settings |= {"decoder_start_token_id": int(started[0, 0]), "forced_bos_token_id": None}
        return module.generate(**inputs, decoder_input_ids=started, **settings)[
            :, started.size(1) :
        ]


class DecoderCollator(Collator):
    batch_class, in_log = DecodedBatch, True

    def query(self, prompt: Prompt) -> np.ndarray:
        return np.array([*[False] * (len(prompt.started) - 1), *[True] * len(prompt.wanted), False])

    def own_fields(self, prompts: Sequence[Prompt], tokens: dict[str, Tensor]) -> dict[str, Any]:
        """The answer's last token is fed too, since a lone query may have its heads packed."""
        said = stack([(*x.started, *x.wanted) for x in prompts], 0).relu()
        first = torch.tensor([[len(x.started) - 1] for x in prompts])
        places = first + torch.arange(max(len(x.wanted) for x in prompts))
        return {"others": {"decoder_input_ids": said}, "places": places.clip(max=said.size(1) - 1)}


class Seq2Seq(WritingTask):
    name, kind, heads = "seq2seq", "encoder-decoder", (GENERATION,)
    options, collator_class = ("generate", "language"), DecoderCollator
    query = "the decoder's, as it writes the answer, in its cross-attention"

    @classmethod
    def allows(cls, architecture: Architecture) -> bool:
        return super().allows(architecture) and architecture.has_decoder

    def encode(self, text: Text) -> Prompt:
        spaces, wanted = self._reply(text.answer) if text.answer else ([], [OWN_TOP])
        if len(wanted) + len(self._start) + len(spaces) > self.window:
            raise Unusable("whose answer is longer than the model's window")
        answer = {"wanted": tuple(wanted)}
        if text.foil:
            answer = against(wanted[0], self._reply(text.foil)[1][0])
        encoded = tokenize(self.tokenizer, with_question(text))
        return as_prompt(text, encoded, started=(*self._start, *spaces), **answer)

    def room_for_reply(self, prompt: Prompt) -> int:
        return self.window - len(prompt.started)

    def _reply(self, answer: str) -> tuple[list[int], list[int]]:
        """Split an answer's tokens into any that only open it with a space, and the rest."""
        ids = np.array(self.tokenizer(text_target=answer, add_special_tokens=False)["input_ids"])
        first = self.answer_from(ids, 0, answer)
        return ids[:first].tolist(), ids[first:].tolist()

    @cached_property
    def _start(self) -> list[int]:
        """Give the decoder's tokens before any answer, as they were in training."""
        self._choose_language()
        module: Any = self.model.module
        labels = self.tokenizer(text_target="the")["input_ids"]
        word = self.tokenizer(text_target="the", add_special_tokens=False)["input_ids"][0]
        if shift := getattr(module, "prepare_decoder_input_ids_from_labels", None):
            fed = shift(labels=torch.tensor([labels]))[0].tolist()  # mBART moves its language first
        else:
            fed = [module.config.decoder_start_token_id, *labels]
        return fed[: 1 + labels.index(word)]

    def _choose_language(self) -> None:
        """A tokeniser for many languages would otherwise start the answer in the source's."""
        tokenizer, language = self.tokenizer, self.request.options.language
        if not hasattr(tokenizer, "tgt_lang"):
            if language:
                raise InputError(f"--language: {self.model.name} has no choice of languages.")
            return
        settings = getattr(self.model.module, "generation_config", None)
        known = [x for x in self.forbidden if not x.startswith("<")]
        starts = (getattr(settings, f"{x}_token_id", None) for x in ("forced_bos", "decoder_start"))
        own = (tokenizer.convert_ids_to_tokens(x) for x in starts if isinstance(x, int))
        chosen = tokenizer.tgt_lang if tokenizer.tgt_lang != tokenizer.src_lang else None
        language = language or chosen or next((x for x in own if x in known), None)
        if language is None:
            example = f", such as {min(known)}" if known else ""
            cause = f"writes many languages. Name that of the answers with --language{example}"
            raise InputError(f"{self.model.name}: {cause}.")
        if tokenizer.convert_tokens_to_ids(language) == tokenizer.unk_token_id:
            raise InputError(f"--language: {unknown('language', language, sorted(known))}")
        tokenizer.tgt_lang = language
