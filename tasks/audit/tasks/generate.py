"""A causal language model. The score to explain is the log-probability of its answer."""

import copy
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from ....models.shared.probe import Probe
from ...core.counts import counted
from ...core.errors import InputError
from ...datasets.marked_texts import Text, Unusable
from ...datasets.marked_texts.words import joined
from ..batch import Run, at_places
from ..checks import agree
from ..model import Model
from ..prompts import Encoded, Prompt, as_prompt, cut_to_window, tokenize
from ..replies import LONGEST_REPLY, WritingBatch, WritingTask, against, with_question
from ..settings import DATE
from ..target import OWN_TOP
from ..task import GENERATION, Architecture
from ..tokens import Collator, TokenBatch, accepted, succeeds

CHUNK = 1024  # tokens
CACHED_COPIES = 8  # batches whose keys and values take no more memory than a backward pass of one
_TODAY = re.compile(r"""strftime_now\s*\(\s*(['"])([^'"]*)\1\s*\)""")
_OPEN_THOUGHT = re.compile(r"<((?:\w+:)?(?:think|thinking|thought|reasoning))>\s*$")


@dataclass(frozen=True, kw_only=True)
class ContinuedBatch(WritingBatch):
    """Its prompts are padded on the left, so that all their answers end together."""

    may_cache: int = 0  # leading tokens that no query or edit reaches
    cached: int = 0
    chunk: int = 0  # the most tokens that are cached in one pass, if there is a limit

    def shortened(self) -> Self:
        start = self.may_cache - self.cached
        layers = tuple(replace(x, query=x.query[..., start:]) for x in self.layers)
        return replace(self, layers=layers, cached=self.may_cache)

    def whole(self) -> Self:
        return replace(self, cached=0)

    @property
    def query_count(self) -> int:
        return self.segments.size(1) - self.cached

    def copies_at_once(self, model: Model) -> int:
        """With only a few tokens to run, a pass is mostly the time to read the weights."""
        if self.others or model.batch_size:
            return 1
        fast = model.tokens_at_once // (len(self.sizes) * self.query_count)
        return max(1, min(fast, CACHED_COPIES * model.tokens_at_once // self.segments.numel()))

    def other_inputs(self) -> dict[str, Tensor]:
        return self.others

    def read(self, output: Any) -> Tensor:
        return at_places(output.logits[:, -self.places.size(1) :], self.places)

    def bind(self, model: Model) -> Run:
        """The keys and values of the cached tokens are worked out once, and with no gradient."""
        module, cached = model.module, self.cached
        kept = accepted(module, logits_to_keep=self.places.size(1))
        if not cached:
            inputs = self.tokens | self.other_inputs() | kept
            return lambda: self.read(module(**inputs, use_cache=False))
        past = self._prefill(model, kept)
        rest = {name: x[:, cached:] for name, x in self.tokens.items()} | kept
        rest |= {"attention_mask": self.tokens["attention_mask"], "use_cache": True}
        # A pass adds to keys and values without changing them, so its copy may share those.
        held = (
            getattr(x, y, None) for x in getattr(past, "layers", ()) for y in ("keys", "values")
        )
        shared = {id(x): x for x in held}
        return lambda: self.read(module(**rest, cache=copy.deepcopy(past, {**shared})))

    @torch.no_grad()
    def _prefill(self, model: Model, kept: dict[str, int]) -> Any:
        """Copies of one prompt are run once. Chunks keep a mask from growing with its square."""
        from transformers import DynamicCache

        tokens, copies = {name: x[:, : self.cached] for name, x in self.tokens.items()}, None
        if len({*self.examples}) < len(self.examples) and not self.others:
            distinct, copies = torch.stack([*tokens.values()], 1).unique(dim=0, return_inverse=True)
            tokens = dict(zip(tokens, distinct.unbind(1), strict=True))
        # The model's own cache would drop the keys that have left a sliding window or a chunk.
        config = model.config.get_text_config()
        drops = any(getattr(config, x, None) for x in ("sliding_window", "attention_chunk_size"))
        past = DynamicCache() if drops else None
        for start in range(0, self.cached, step := self.chunk or self.cached):
            own = {name: x[:, start : start + step] for name, x in tokens.items()}
            own["attention_mask"] = tokens["attention_mask"][:, : start + step]
            past = model.module(
                **own | self.other_inputs() | kept, use_cache=True, cache=past
            ).cache
        if copies is not None and past is not None:
            past.reorder_cache(copies)
        return past

    def generate(self, model: Model, **settings: Any) -> Tensor:
        module: Any = model.module
        inputs = {name: self.tokens[name] for name in ("input_ids", "attention_mask")}
        return module.generate(**inputs, **settings)[:, self.segments.size(1) :]


class Continuer(Collator):
    """The answer but for its last token follows the prompt, and each row that writes it is read."""

    batch_class, padding_side, in_log = ContinuedBatch, "left", True

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self.blank, self.caches, self.gives_positions = None, False, False
        self.chunk = 0
        self.spare = 0  # tokens that run before the queries, where a lone one has its heads packed

    def length(self, prompt: Prompt) -> int:
        return len(prompt.segments) + len(prompt.wanted) - 1

    def collate(self, prompts: Sequence[Prompt], examples: Sequence[int] = ()) -> TokenBatch:
        return super().collate([*map(_with_answer, prompts)], examples)

    def query(self, prompt: Prompt) -> np.ndarray:
        return np.arange(len(prompt.segments))[::-1] < len(prompt.wanted)

    def own_fields(self, prompts: Sequence[Prompt], tokens: dict[str, Tensor]) -> dict[str, Any]:
        counts, mask = torch.tensor([[len(x.wanted)] for x in prompts]), tokens["attention_mask"]
        slots = int(counts.max())
        if self.gives_positions:  # or else some models would count only the tokens that are left
            tokens = tokens | {"position_ids": (mask.cumsum(1) - 1).relu()}
        return {
            "tokens": tokens,
            "places": (slots - counts + torch.arange(slots)).clip(max=slots - 1),
            "may_cache": max(0, mask.size(1) - slots - self.spare) * self.caches,
            "chunk": self.chunk,
        }

    def settle(self, prompt: Prompt, plain: Tensor) -> None:
        def gives_the_same() -> bool:
            return agree(self.model, self.run([prompt]), plain)

        self.check_causal(prompt, plain)
        self.gives_positions = bool(accepted(self.model.module, position_ids=None))
        self.gives_positions &= succeeds(gives_the_same)
        lone = replace(prompt, wanted=prompt.wanted[:1])
        for spare in (0, 1):
            self.caches, self.spare = True, spare
            self.caches = succeeds(gives_the_same) and succeeds(lambda: self._attends_alike(lone))
            if self.caches:
                break
        # Some rotary positions depend on the whole length, which an early chunk does not know.
        rotary = str(getattr(self.model.config.get_text_config(), "rope_parameters", ""))
        if self.caches and not (prompt.others or re.search("dynamic|longrope", rotary)):
            self.chunk = max(2, len(prompt.segments) // 2)
            self.chunk = CHUNK * succeeds(gives_the_same)

    def check_causal(self, prompt: Prompt, plain: Tensor) -> None:
        longer = replace(prompt, wanted=(*prompt.wanted[:-1], *prompt.tokens["input_ids"][-2:]))
        if not agree(self.model, self.run([longer])[:, :-1], plain):
            cause = "its tokens see those that follow, so it would be shown the answer"
            raise InputError(f"{self.model.name}: cannot be audited, since {cause}.")

    @torch.enable_grad()
    def _attends_alike(self, prompt: Prompt) -> bool:
        """Say whether a pass from the cache attends over the same keys, and has a gradient."""
        batch, found = self.on_device([prompt]), []
        if not self.spare:  # some kernels pack a lone query's heads only where there is a mask
            batch.tokens["attention_mask"][:, 0] = 0
        for run in [x.bind(self.model) for x in (batch.whole(), batch.shortened())]:
            found.append(calls := [])
            with Probe(lambda _, x, own=calls: own.append((x.values, x.output.requires_grad_()))):
                logits = run()
            torch.autograd.grad(logits.sum(), calls[0][1], allow_unused=True)
        whole, cached = (
            [(*values.shape[:3], output.size(1)) for values, output in x] for x in found
        )
        return whole[-len(cached) :] == cached  # a picture's own calls are all in the cached part


def _with_answer(prompt: Prompt) -> Prompt:
    fed = np.array(prompt.wanted[:-1], int)
    tokens = {name: np.append(x, fed * (name == "input_ids")) for name, x in prompt.tokens.items()}
    return replace(prompt, tokens=tokens, segments=np.append(prompt.segments, fed * 0 - 1))


def has_picture_tokens(architecture: Architecture) -> bool:
    return getattr(architecture.config, "image_token_id", None) is not None


def fix_the_date(processor: Any, name: str) -> None:
    """A chat template that puts today's date in the prompt would change the results each day."""
    template = getattr(processor, "chat_template", None)
    template = template.get("default") if isinstance(template, dict) else template
    if template and re.search(r"strftime_now\s*\(", template):
        fixed = _TODAY.sub(lambda x: f"{x[1]}{DATE.strftime(x[2])}{x[1]}", template)
        if re.search(r"strftime_now\s*\(", fixed):
            cause = "its chat template asks for today's date in a way that we cannot fix"
            raise InputError(f"{name}: {cause}. Write a date in place of strftime_now.")
        processor.chat_template, processor.fixed_date = fixed, str(DATE)


def render_chat(processor: Any, content: Any) -> str:
    """Give a user's turn and the start of the reply. Reasoning that it opens is closed at once."""
    turn = [{"role": "user", "content": content}]
    # A processor warns of a variable that its template does not have.
    options = (
        {"enable_thinking": False} if "enable_thinking" in str(processor.chat_template) else {}
    )
    text = processor.apply_chat_template(
        turn, add_generation_prompt=True, tokenize=False, **options
    )
    opened = _OPEN_THOUGHT.search(text)
    return f"{text}\n</{opened[1]}>\n\n" if opened else text


class Generate(WritingTask):
    name, kind, heads = "generate", "causal", (GENERATION,)
    options, collator_class = ("generate",), Continuer
    query = "each token that writes one of the answer's, starting with the prompt's last"

    @classmethod
    def allows(cls, architecture: Architecture) -> bool:
        needs_picture = "pictures" in architecture.inputs and not has_picture_tokens(architecture)
        return super().allows(architecture) and not (architecture.has_decoder or needs_picture)

    @classmethod
    def processor_class(cls, architecture: Architecture) -> str:
        return "AutoProcessor" if "pictures" in architecture.inputs else "AutoTokenizer"

    @classmethod
    def with_processor(cls, model: Model, processor: Any) -> Model:
        model = super().with_processor(model, processor)
        fix_the_date(model.processor, model.name)
        return model

    def encode(self, text: Text) -> Prompt:
        """The prompt and the answer are tokenised as one string, with one BOS at most."""
        before, start = self._in_chat(text) if self._chats(text) else (text.text.rstrip(" "), 0)
        if text.question and not self._chats(text):
            before = f"{text.text}\n\nQuestion: {text.question}\nAnswer:"
        before = joined(before, text.lead)

        def continued(answer: str | None) -> tuple[np.ndarray, np.ndarray, int]:
            encoded = tokenize(self.tokenizer, joined(before, answer or ""), special=False)
            ids = encoded.tokens["input_ids"]
            if answer is None:
                return ids, encoded.offsets, len(ids)
            first = int((encoded.offsets[:, 1] <= len(before)).sum())
            return ids, encoded.offsets, self.answer_from(ids, first, answer)

        ids, offsets, end = continued(text.answer)
        answer: dict[str, Any] = {"wanted": tuple(ids[end:].tolist()) or (OWN_TOP,)}
        if text.foil:
            others, _, other_end = continued(text.foil)
            answer = against(ids[end], others[other_end])
        ids, offsets = ids[:end], offsets[:end] - start
        if not self._chats(text) and (bos := self.tokenizer.bos_token_id) is not None:
            ids, offsets = np.insert(ids, 0, bos), np.insert(offsets, 0, -1, 0)
        offsets[0] = -1  # heads rest on the first token
        return as_prompt(text, Encoded({"input_ids": ids}, offsets), **answer)

    def fit(self, text: Text, prompt: Prompt, seed: int) -> Prompt:
        is_free = self.request.options.generate or (text.question and not text.answer)
        reply = max(len(prompt.wanted), min(LONGEST_REPLY, self.window // 16) if is_free else 0)
        return cut_to_window(prompt, self.window - reply + 1, not text.question, seed)

    def examine(self, prompts: Sequence[Prompt], finds_row: bool = False) -> None:
        """The checks run whole passes with masks, so a long prompt gives them only its end."""
        ends = []
        for number, prompt in enumerate(prompts):
            last = np.eye(1, len(prompt.evidence), len(prompt.evidence) - 1, np.float32)[0]
            if len(prompt.segments) > CHUNK:
                with suppress(Unusable):  # if its question alone is longer
                    room = CHUNK - 64 * (number % 2)
                    prompt = cut_to_window(replace(prompt, evidence=last), room, True, 0)
            ends.append(prompt)
        super().examine(ends, finds_row)

    def room_for_reply(self, prompt: Prompt) -> int:
        return self.window - len(prompt.segments) + 1

    def notes(self, texts: Sequence[Text]) -> Iterator[str]:
        if chats := sum(map(self._chats, texts)):
            yield (
                f"{counted(chats, 'prompt[s] [is|are]')} in the model's chat template, with "
                "reasoning off."
            )

    def _chats(self, text: Text) -> bool:
        return bool(text.question and self.tokenizer.chat_template)

    def _in_chat(self, text: Text) -> tuple[str, int]:
        """Also give where the text starts. A template for pictures takes only a list of parts."""
        content = with_question(text).strip()
        for form in (content, [{"type": "text", "text": content}]):
            if succeeds(lambda x=form: content in render_chat(self.tokenizer, x)):
                rendered = render_chat(self.tokenizer, form)
                return rendered, rendered.index(content) - with_question(text).index(content)
        raise Unusable("whose text the chat template changes")
