"""A text -> the tokens that a model is given, each one's word, and the tokens of the answer."""

import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor

from ..datasets.marked_texts import Span, Text, Unusable
from ..datasets.marked_texts.words import find_words, joined
from .batch import OWN_TOP, UNUSED
from .model import Model
from .settings import LONGEST


@dataclass(frozen=True, kw_only=True)
class Prompt:
    tokens: dict[str, np.ndarray]  # the model's inputs that have a value for each token
    segments: np.ndarray  # [tokens], each one's segment, or -1
    evidence: np.ndarray  # [segments]
    edges: np.ndarray = field(default_factory=lambda: np.arange(0))  # [segments + 1] in the text
    asking: np.ndarray | None = None  # [tokens], those of the question
    started: tuple[int, ...] = ()  # a decoder's tokens before the answer
    wanted: tuple[int, ...] = (OWN_TOP,)
    foil: int = UNUSED
    pictures: Mapping[str, Tensor] = field(default_factory=dict)
    is_cut: bool = False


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
        if any(
            x in y
            for y in (text.text, text.question or "", text.answer or "")
            for x in self._special
        ):
            raise Unusable("that hold one of the model's special tokens")
        if self.kind == "causal":
            encoded, answer = self._for_causal(text)
        elif self.kind == "encoder-decoder":
            encoded, answer = self._encode(_asked(text)), self._for_decoder(text)
        else:
            encoded, answer = self._for_encoder(text), {}
        prompt = Prompt(
            tokens=encoded.tokens, asking=encoded.asking, **self._words(text, encoded), **answer
        )
        room = self.window - (len(prompt.wanted) - 1) * (self.kind == "causal")
        kept, prompt = _cut(prompt, room, self.kind == "causal" and not text.question, seed)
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
        start, before = (
            0,
            f"{text.text}\n\nQuestion: {text.question}\nAnswer:"
            if text.question
            else text.text.rstrip(" "),
        )
        if self.chats(text):
            message = [{"role": "user", "content": (content := _asked(text).strip())}]
            before = self.tokenizer.apply_chat_template(
                message, add_generation_prompt=True, tokenize=False, enable_thinking=False
            )
            if content not in before:
                raise Unusable("whose text the chat template changes")
            start = before.index(content) - _asked(text).index(content)
        before = joined(before, text.lead)

        def continued(answer: str | None) -> tuple[np.ndarray, np.ndarray, int]:
            encoded = self._encode(joined(before, answer or ""), special=False)
            ids = encoded.tokens["input_ids"]
            if answer is None:
                return ids, encoded.offsets, len(ids)
            return (
                ids,
                encoded.offsets,
                self._answer_from(ids, int((encoded.offsets[:, 1] <= len(before)).sum()), answer),
            )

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

    def _words(self, text: Text, encoded: _Encoded) -> dict[str, np.ndarray]:
        """A segment is a word, or the words that one token joins."""
        (starts, ends), (lefts, rights) = find_words(text.text).T, encoded.offsets.T
        first, last = np.searchsorted(ends, lefts, "right"), np.searchsorted(starts, rights) - 1
        inside = (first <= last) & (rights > lefts)
        joins = np.zeros(len(starts) + 1, int)
        np.add.at(joins, first[inside] + 1, 1)
        np.add.at(joins, last[inside] + 1, -1)
        groups = (joins.cumsum()[:-1] == 0).cumsum()  # of each word
        used, own = np.unique(groups[first[inside]], return_inverse=True)
        if np.isin(groups, used).sum() <= len(groups) / 2:
            raise Unusable("whose tokens' offsets miss most of the text")
        segments = np.full(len(lefts), -1, np.int32)
        segments[inside] = own
        opens, closes = (
            starts[np.searchsorted(groups, used)],
            ends[np.searchsorted(groups, used, "right") - 1],
        )
        printed, marked = ~np.char.isspace([*text.text]), np.zeros(len(text.text), bool)
        for span in text.spans:
            marked[slice(*span)] = True
        sums = (np.append(0, x.cumsum()) for x in (marked & printed, printed))
        evidence, sizes = (x[closes] - x[opens] for x in sums)
        edges = np.append(opens, len(text.text)).astype(np.int32)
        return {
            "segments": segments,
            "evidence": (evidence / sizes).astype(np.float32),
            "edges": edges,
        }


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


def _cut(prompt: Prompt, room: int, to_the_end: bool, seed: int) -> tuple[np.ndarray, Prompt]:
    """Also gives the tokens that stay. A prompt that is continued keeps its end."""
    kept, inside = np.ones(len(prompt.segments), bool), np.flatnonzero(prompt.segments >= 0)
    if (excess := len(kept) - room) <= 0 or not prompt.evidence.any():
        return kept, prompt
    count, marked = len(prompt.evidence), np.flatnonzero(prompt.evidence)
    opens = np.append(
        inside[np.searchsorted(prompt.segments[inside], range(count))], inside[-1] + 1
    )
    ends = np.searchsorted(opens, opens[:-1] + opens[-1] - opens[0] - excess, "right") - 1
    firsts = np.arange(count)[: np.searchsorted(ends, count) + 1]
    firsts = firsts[
        (firsts <= marked[0]) & (ends[firsts] > (count - 1 if to_the_end else marked[-1]))
    ]
    if not len(firsts):
        raise Unusable("whose evidence the model's window cuts off")
    first = int(np.random.default_rng(seed).choice(firsts))
    end = ends[first]
    kept[opens[0] : opens[first]] = kept[opens[end] : opens[-1]] = False
    return kept, replace(
        prompt,
        tokens={name: x[kept] for name, x in prompt.tokens.items()},
        segments=(prompt.segments[kept] - first).clip(min=-1),
        evidence=prompt.evidence[first:end],
        edges=prompt.edges[first : end + 1],
        asking=None if prompt.asking is None else prompt.asking[kept],
        is_cut=True,
    )


def _span_of(text: Text, offsets: np.ndarray, segments: np.ndarray) -> tuple[int, int]:
    """The answer's first and last token, if it stands in the evidence."""
    answer = (text.answer or "").strip()
    found: list[Span] = [(text.text.find(answer, *x), len(answer)) for x in text.spans if answer]
    for start, length in (x for x in found if x[0] >= 0):
        own = (offsets[:, 1] > start) & (offsets[:, 0] < start + length) & (segments >= 0)
        if own.any():
            return int(own.argmax()), int(np.flatnonzero(own)[-1])
    return OWN_TOP, OWN_TOP
