"""A prompt and its answer -> the tokens that a model is given, with each one's source."""

from collections import Counter
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from ..core.counts import counted
from ..datasets.marked_texts import Span
from ..datasets.marked_texts.sourced import BadPrompt, Message, Prompt
from ..datasets.marked_texts.words import joined
from .model import Model
from .passes import Tokens
from .settings import PLACEHOLDER, QUESTION, SOURCES
from .thinking import Reply, split_reply

LONGEST = 131_072  # tokens, for a model that states no window
PLAIN, UNTUNED = f"{SOURCES}\n\n{QUESTION}", f"{SOURCES}\n\nQuestion: {QUESTION}\nAnswer:"
_MARK = "\ue000sources\ue000"  # private use, so that no template knows it


class Piece(NamedTuple):
    """Where a source stands in the prompt's text."""

    start: int
    end: int
    source: int  # its number among the distinct ones


class Rendered(NamedTuple):
    text: str
    pieces: Sequence[Piece]  # in order
    is_whole: bool  # whether the text has its own special tokens

    def without(self, sources: Collection[int]) -> str:
        """Delete these sources, each with the space that parted it from the next."""
        parts, position, owed, follows_one = [], 0, "", False
        for start, end, source in self.pieces:
            between = self.text[position:start]
            if between.strip() or position == 0:
                parts.append(between)
                owed, follows_one = "", False
            elif follows_one and not owed:
                owed = between
            if source not in sources:
                parts += [owed, self.text[start:end]]
                owed, follows_one = "", True
            position = end
        return "".join([*parts, self.text[position:]])


class Prompter:
    def __init__(self, model: Model, template: str | None = None) -> None:
        self.tokenizer, self.template = model.processor, template
        self.is_causal = not model.config.is_encoder_decoder
        config = model.config.get_text_config()
        limits = self.tokenizer.model_max_length, getattr(config, "max_position_embeddings", 0)
        self.window: int = min(LONGEST, *(int(x) for x in limits if x and x > 0))
        added = (x.content for x in self.tokenizer.added_tokens_decoder.values() if x.special)
        self._special = sorted({*self.tokenizer.all_special_tokens, *added})

    def render(self, prompt: Prompt) -> Rendered:
        """Write out the prompt as the model reads it, and find each source there."""
        named = [(f"source {n}", x) for n, x in enumerate(prompt.sources)]
        named += [(f"message {n}", x.content) for n, x in enumerate(prompt.messages)]
        for name, text in (*named, ("question", prompt.question or "")):
            self._refuse_special(name, text)
        chats = self.is_causal and bool(self.tokenizer.chat_template)
        if prompt.messages and not chats:
            raise BadPrompt("it has messages, and the model has no chat template. Give a question")
        if prompt.messages and self.template:
            raise BadPrompt("it has messages, and there is a template too. Give only one of them")
        template = self.template or (UNTUNED if self.is_causal and not chats else PLAIN)
        is_written_out = any(x in template for x in self._special)
        chats = chats and not is_written_out
        messages = prompt.messages or [Message("user", template)]

        def write(context: str) -> str:
            values = {SOURCES: context, QUESTION: prompt.question or QUESTION}
            filled = [
                {"role": role, "content": PLACEHOLDER.sub(lambda x: values[x[0]], content)}
                for role, content in messages
            ]
            return self._chat(filled) if chats else filled[0]["content"]

        if not (count := sum(x.content.count(SOURCES) for x in messages)):
            text = write("")
            return Rendered(text, _find_sources(text, prompt), True)
        if count > 1:
            raise BadPrompt(f"its messages have {SOURCES} {count} times, and once is enough")
        before, _, after = write(_MARK).partition(_MARK)
        if (text := write(context := prompt.context.strip())) != before + context + after:
            raise BadPrompt("the model's chat template changes its sources, or leaves them out")
        shift = len(before) - prompt.context.index(context)
        spans = zip(prompt.spans, prompt.copies.tolist(), strict=True)
        pieces = [Piece(start + shift, end + shift, n) for (start, end), n in spans if n >= 0]
        return Rendered(text, pieces, chats or is_written_out)

    def to_continue(self, rendered: Rendered) -> tuple[np.ndarray, int]:
        """Give the prompt's tokens, and how many more the window has room for."""
        ids, _ = self._encode(rendered.text, rendered.is_whole)
        self._check_length(len(ids) + self.is_causal, "prompt and one token of an answer have")
        return ids, self.window - len(ids) * self.is_causal

    def read_reply(self, rendered: Rendered, reply: str | np.ndarray) -> Reply:
        """The reply is the user's own text, or the tokens that the model wrote."""
        is_generated = not isinstance(reply, str)
        text = self.tokenizer.decode(reply.tolist()) if is_generated else reply
        found = split_reply(rendered.text, text, is_generated)
        for token in self._special if is_generated else ():
            found = found._replace(answer=found.answer.replace(token, "").strip())
        if not found.answer:
            whose = "the model's answer to it" if is_generated else "its answer"
            raise BadPrompt(f"{whose} is empty, so there is nothing to cite")
        self._refuse_special("answer", found.answer)
        if not (is_generated or found.lead):
            return found._replace(answer=text)  # offsets count in the user's own text
        return found

    def tokens(self, rendered: Rendered, reply: Reply, statements: Sequence[Span]) -> Tokens:
        ids, offsets, answer, ends = self._with_answer(rendered.text, rendered.is_whole, reply)
        if self.is_causal:
            self._check_length(len(ids) + len(answer), "prompt and answer have")
        else:
            self._check_length(len(ids), "prompt has")
            self._check_length(len(answer), "answer has")
        lead = len(reply.answer) - len(reply.answer.lstrip())
        of_tokens = np.searchsorted([end for _, end in statements], ends + lead)
        if not len(answer):
            raise BadPrompt("its answer has no token of the model's")
        sources = _sources_of_tokens(rendered, offsets)
        if self.is_causal:
            sources[0] = -1  # heads rest on the first token, and hiding it breaks the model
        if sources.max() < 0:
            raise BadPrompt("its sources have no token of the model's")
        every = {x.source for x in rendered.pieces}
        return Tokens(
            prompt=ids,
            answer=answer,
            bare=self.without(rendered, reply, every),
            sources=sources,
            statements=of_tokens.clip(max=len(statements) - 1),
            source_count=len(every),
            statement_count=len(statements),
        )

    def without(self, rendered: Rendered, reply: Reply, sources: Collection[int]) -> np.ndarray:
        """The prompt's tokens once these sources are really deleted."""
        ids = self._with_answer(rendered.without(sources), rendered.is_whole, reply)[0]
        if not len(ids):
            raise BadPrompt("nothing is left of it without the sources. Its template needs more")
        return ids

    def unknown_share(self, tokens: Tokens) -> float:
        own = np.concatenate([tokens.prompt[tokens.sources >= 0], tokens.answer])
        return float(np.mean(own == self.tokenizer.unk_token_id))

    def _with_answer(
        self, text: str, is_whole: bool, reply: Reply
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """Give the prompt's tokens and offsets, and the answer's tokens and where each ends."""
        answer = reply.answer.strip()
        if not self.is_causal:
            ids, offsets = self._encode(answer, is_whole=False, as_target=True)
            own = slice(np.flatnonzero(offsets[:, 1] > 0).max(initial=-1) + 1)
            return *self._encode(text, is_whole), ids[own], offsets[own, 1]
        before = text + reply.lead
        # A chat template ends where the answer starts, and plain text needs a space between.
        is_flush = reply.lead or (is_whole and not before.endswith(":"))
        whole = before + answer if is_flush else joined(before, answer)
        ids, offsets = self._encode(whole, is_whole)
        first = int(np.argmax([*(offsets[:, 1] > len(before)), True]))
        ends = offsets[first:, 1] - (len(whole) - len(answer))
        return ids[:first], offsets[:first], ids[first:], ends

    def _encode(
        self, text: str, is_whole: bool, as_target: bool = False
    ) -> tuple[np.ndarray, np.ndarray]:
        found = self.tokenizer(
            **{"text_target" if as_target else "text": text},
            add_special_tokens=not (self.is_causal or is_whole),
            return_offsets_mapping=True,
            verbose=False,
        )
        ids, offsets = found["input_ids"], found["offset_mapping"]
        if self.is_causal and not is_whole and (bos := self.tokenizer.bos_token_id) is not None:
            ids, offsets = [bos, *ids], [(0, 0), *offsets]
        return np.array(ids, np.int32), np.array(offsets, np.int32).reshape(-1, 2)

    def _chat(self, messages: list[dict[str, str]]) -> str:
        try:
            return self.tokenizer.apply_chat_template(
                messages, add_generation_prompt=True, tokenize=False
            )
        except Exception as error:  # a template may raise anything, as for a role that it lacks
            raise BadPrompt(f"the model's chat template refuses it ({error})") from error

    def _refuse_special(self, name: str, text: str) -> None:
        if token := next((x for x in self._special if x in text), None):
            raise BadPrompt(
                f"its {name} holds the special token {token}, which the model would not read as "
                "text. Take it out"
            )

    def _check_length(self, count: int, what: str) -> None:
        if count > self.window:
            raise BadPrompt(
                f"its {what} {count:,} tokens, and the model's window is {self.window:,}. No "
                "source is ever cut, so give fewer or shorter ones"
            )


def _find_sources(text: str, prompt: Prompt) -> list[Piece]:
    """Find sources that the messages hold. The longest go first, as one may hold another."""
    pieces, counts = [], Counter(filter(None, prompt.sources))
    for source in sorted(counts, key=len, reverse=True):
        number = prompt.sources.index(source)
        if (found := text.count(source)) != counts[source]:
            raise BadPrompt(
                f"its source {number} stands {counted(found, 'time[s]')} in its messages, and "
                f"{counts[source]} "
                f"in its sources. Put {SOURCES} in a message to say where they go"
            )
        for _ in range(found):
            start = text.index(source)
            pieces.append(Piece(start, start + len(source), int(prompt.copies[number])))
            text = text.replace(source, "\0" * len(source), 1)
    return sorted(pieces)


def _sources_of_tokens(rendered: Rendered, offsets: np.ndarray) -> np.ndarray:
    """The space between two sources goes with the first, since its token has read that one."""
    starts, ends, sources = np.array(rendered.pieces).T
    for number, (end, start) in enumerate(zip(ends.tolist(), starts[1:], strict=False)):
        if not rendered.text[end:start].strip():
            ends[number] = start
    last = np.searchsorted(starts, offsets[:, 1]) - 1
    return np.where((last >= 0) & (offsets[:, 0] < ends[last]), sources[last], -1)
