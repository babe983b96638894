"""A text -> the tokens that a model is given, and those of the answer."""

import unicodedata
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ..datasets.marked_texts import Span, Text, Unusable
from ..datasets.marked_texts.words import joined
from .batch import OWN_TOP
from .model import Model
from .prompts import Prompt, cut_to_window, into_segments
from .settings import LONGEST


class _Encoded(NamedTuple):
    tokens: dict[str, np.ndarray]
    offsets: np.ndarray  # [tokens, 2], from the text's first character; outside it for others
    asking: np.ndarray | None = None


class Prompter:
    def __init__(self, model: Model) -> None:
        self.kind, self.tokenizer, self.config = model.kind, model.processor, model.config
        limits = self.tokenizer.model_max_length, getattr(self.config, "max_position_embeddings", 0)
        self.window: int = min(LONGEST, *(int(x) for x in limits if x and x > 0))
        added = self.tokenizer.added_tokens_decoder.values()
        self._special = {
            *self.tokenizer.all_special_tokens,
            *(x.content for x in added if x.special),
        }

    def count(self, sentence: str) -> int:
        return len(self._encode(f" {sentence}", special=False).offsets)

    def chats(self, text: Text) -> bool:
        return self.kind == "causal" and bool(text.question and self.tokenizer.chat_template)

    def prompt(self, text: Text, seed: int) -> Prompt:
        """A text that is too long is cut to a window that holds its evidence."""
        whole = f"{_asked(text)} {text.answer}"
        if any(token in whole for token in self._special):
            raise Unusable("that hold one of the model's special tokens")
        if self.kind == "causal":
            encoded, answer = self._for_causal(text)
        elif self.kind == "encoder-decoder":
            encoded, answer = self._encode(_asked(text)), self._for_decoder(text)
        else:
            encoded, answer = self._for_encoder(text), {}
        prompt = Prompt(
            tokens=encoded.tokens,
            asking=encoded.asking,
            **into_segments(text, encoded.offsets),
            **answer,
        )
        room = self.window - (len(prompt.wanted) - 1) * (self.kind == "causal")
        kept, prompt = cut_to_window(
            prompt, room, self.kind == "causal" and not text.question, seed
        )
        if not prompt.evidence.any():
            raise Unusable("whose evidence is in no token that is a segment")
        if prompt.evidence.min() == 1:
            raise Unusable("that are all evidence")
        if self.kind == "span":
            return replace(prompt, wanted=_span_of(text, encoded.offsets[kept], prompt.segments))
        return prompt

    def _encode(
        self, first: str, second: str | None = None, own: int = 0, special: bool = True
    ) -> _Encoded:
        """`own` is the one of the two that starts with the text."""
        found = self.tokenizer(
            first, second, add_special_tokens=special, return_offsets_mapping=True, verbose=False
        )
        sequences = np.array([-1 if x is None else x for x in found.sequence_ids()])
        offsets = np.array(found["offset_mapping"], np.int32).reshape(-1, 2)
        tokens = {
            k: np.array(found[k], np.int32) for k in ("input_ids", "token_type_ids") if k in found
        }
        asking = sequences == 1 - own if second else None
        return _Encoded(tokens, np.where((sequences == own)[:, None], offsets, -1), asking)

    def _for_encoder(self, text: Text) -> _Encoded:
        if self.kind != "span":
            return self._encode(text.text, text.question)
        if not text.question:
            raise Unusable("with no question, which this model needs")
        return self._encode(text.question, text.text, own=1)

    def _for_causal(self, text: Text) -> tuple[_Encoded, dict[str, Any]]:
        """The prompt and the answer are one string, with one BOS at most."""
        start, before = 0, text.text.rstrip(" ")
        if self.chats(text):
            message = [{"role": "user", "content": (content := _asked(text).strip())}]
            before = self.tokenizer.apply_chat_template(
                message, add_generation_prompt=True, tokenize=False, enable_thinking=False
            )
            if content not in before:
                raise Unusable("whose text the chat template changes")
            start = before.index(content) - _asked(text).index(content)
        elif text.question:
            before = f"{text.text}\n\nQuestion: {text.question}\nAnswer:"
        before = joined(before, text.lead)

        def continued(answer: str | None) -> tuple[np.ndarray, np.ndarray, int]:
            encoded = self._encode(joined(before, answer or ""), special=False)
            ids = encoded.tokens["input_ids"]
            if answer is None:
                return ids, encoded.offsets, len(ids)
            first = int((encoded.offsets[:, 1] <= len(before)).sum())
            return ids, encoded.offsets, self._answer_from(ids, first, answer)

        ids, offsets, end = continued(text.answer)
        answer: dict[str, Any] = {"wanted": tuple(ids[end:].tolist()) or (OWN_TOP,)}
        if text.foil:
            others, _, other_end = continued(text.foil)
            answer = _against(ids[end], others[other_end])
        ids, offsets = ids[:end], offsets[:end] - start
        if not self.chats(text) and (bos := self.tokenizer.bos_token_id) is not None:
            ids, offsets = np.insert(ids, 0, bos), np.insert(offsets, 0, -1, 0)
        offsets[0] = -1  # heads rest on the first token
        return _Encoded({"input_ids": ids}, offsets), answer

    def _for_decoder(self, text: Text) -> dict[str, Any]:
        def reply(answer: str) -> tuple[list[int], list[int]]:
            encoded = self._encode(answer)
            own = np.flatnonzero(encoded.offsets[:, 1] >= 0)
            ids = encoded.tokens["input_ids"][: own.max(initial=-1) + 1]
            first = self._answer_from(ids, own.min(initial=len(ids)), answer)
            return ids[:first].tolist(), ids[first:].tolist()

        started, wanted = reply(text.answer or "the")
        if len(wanted) >= self.window:
            raise Unusable("whose answer is longer than the model's window")
        answer = {"wanted": tuple(wanted) if text.answer else (OWN_TOP,)}
        answer = _against(wanted[0], reply(text.foil)[1][0]) if text.foil else answer
        return answer | {"started": (self.config.decoder_start_token_id, *started)}

    def _answer_from(self, ids: np.ndarray, first: int, answer: str) -> int:
        """Its first token that is more than a space."""
        while first < len(ids) and not self.tokenizer.decode(ids[first : first + 1]).strip():
            first += 1
        if _plain(self.tokenizer.decode(ids[first:])) != _plain(answer):
            raise Unusable("whose answer the model's tokens cannot spell")
        return first


def _asked(text: Text) -> str:
    return f"{text.text}\n\n{text.question}" if text.question else text.text


def _against(first: int, foil: int) -> dict[str, Any]:
    if first == foil:
        raise Unusable("whose right and wrong answers start with the same token")
    return {"wanted": (int(first),), "foil": int(foil)}


def _plain(text: str) -> str:
    """As any tokeniser leaves it: without case, accents or spaces."""
    letters = unicodedata.normalize("NFKD", text).casefold()
    return "".join(x for x in letters if not x.isspace() and not unicodedata.combining(x))


def _span_of(text: Text, offsets: np.ndarray, segments: np.ndarray) -> tuple[int, int]:
    """The answer's first and last token, if it stands in the evidence."""
    answer = (text.answer or "").strip()
    found: list[Span] = [(text.text.find(answer, *x), len(answer)) for x in text.spans if answer]
    for start, length in (x for x in found if x[0] >= 0):
        own = (offsets[:, 1] > start) & (offsets[:, 0] < start + length) & (segments >= 0)
        if own.any():
            return int(own.argmax()), int(np.flatnonzero(own)[-1])
    return OWN_TOP, OWN_TOP
