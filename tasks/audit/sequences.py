"""Prompts as a batch of tokens, and how each kind of language model answers one."""

import copy
import inspect
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from ..core.errors import InputError
from .batch import UNUSED, Answer, Batch, Run
from .checks import blaming
from .layers import Layer
from .layout import find_read
from .model import Model, as_classes
from .probe import Probe
from .prompts import Prompt

TOKENS_AT_ONCE = {"cpu": 1024, "cuda": 8192}
GENERATING = ("causal", "vision-language")


@dataclass(frozen=True, kw_only=True)
class Sequences(Batch):
    tokens: dict[str, Tensor]  # [examples, tokens]
    others: dict[str, Tensor]  # a decoder's tokens, or the pictures
    is_segment: Tensor  # [examples, tokens]
    places: Tensor  # [examples, slots], the logits that give the answer
    blank: int | None  # the token that stands for one that is taken out
    may_cache: int = 0  # leading tokens that no query or edit reaches
    cached: int = 0

    def ready(self, model: Model) -> Run:
        if model.kind in GENERATING:
            return self._continuing(model.module)
        inputs = self.tokens | self.others | _accepted(model.module, use_cache=False)

        def run() -> Tensor:
            output = model.module(**inputs)
            if model.kind == "span":
                ends = torch.stack([output.start_logits, output.end_logits], 1)
                return ends.masked_fill(~self.is_segment[:, None], -torch.inf)
            if model.kind == "encoder-decoder":
                return output.logits.take_along_dim(self.places[..., None], 1)
            if model.has_head:
                return as_classes(output.logits)[:, None]
            return output.last_hidden_state[:, :1]

        return run

    def without(self, removed: Tensor) -> Self:
        """No token attends to them."""
        gone, tokens = self.layers[0].to_tokens(removed), dict(self.tokens)
        tokens["attention_mask"] = tokens["attention_mask"].masked_fill(gone, 0)
        if self.blank is not None:
            tokens["input_ids"] = tokens["input_ids"].masked_fill(gone, self.blank)
        return replace(self, tokens=tokens)

    def shortened(self) -> Self:
        start = self.may_cache - self.cached
        layers = tuple(replace(x, query=x.query[..., start:]) for x in self.layers)
        return replace(self, layers=layers, cached=self.may_cache)

    def _continuing(self, module: Any) -> Run:
        """Keys and values of the cached tokens are worked out once, and with no gradient."""
        slots, cached = self.places.size(1), self.cached
        kept = _accepted(module, logits_to_keep=slots)
        if not cached:
            inputs = self.tokens | self.others | kept
            return lambda: module(**inputs, use_cache=False).logits[:, -slots:]
        from transformers import DynamicCache

        # The model's own cache would drop the keys that have left a sliding window.
        slides = getattr(module.config.get_text_config(), "sliding_window", None)
        start = {name: x[:, :cached] for name, x in self.tokens.items()} | self.others | kept
        with torch.no_grad():
            past = module(**start, use_cache=True, cache=DynamicCache() if slides else None).cache
        rest = {name: x[:, cached:] for name, x in self.tokens.items()} | kept
        rest |= {"attention_mask": self.tokens["attention_mask"], "use_cache": True}
        return lambda: module(**rest, cache=copy.deepcopy(past)).logits[:, -slots:]


class Reader(NamedTuple):
    """Which of a model's calls of attention are its layers, and which queries its answer reads."""

    model: Model
    heads: dict[int, int]  # of each layer, by its number among the calls
    reads: Literal["first", "last", "all"] = "all"  # in an encoder that is asked no question

    @classmethod
    def of(cls, model: Model, prompt: Prompt) -> "Reader":
        batch, shapes = cls(model, {}).collate([prompt], [0]).shortened().to(model.device), []
        with blaming(model.name, f"fails on {len(prompt.segments)} tokens"), torch.no_grad():
            run = batch.ready(model)
            with Probe(lambda _, x: shapes.append((*x.output.shape[1:3], x.values.size(2)))):
                run()
        tokens = batch.is_segment.size(1)
        queries = batch.others.get("decoder_input_ids", batch.is_segment).size(1) - batch.cached
        heads = {n: x[0] for n, x in enumerate(shapes) if x[1:] == (queries, tokens)}
        if not heads:
            raise InputError(f"{model.name}: has no attention over its tokens that we can read.")
        if model.kind != "encoder" or not model.has_head:
            return cls(model, heads)
        read = find_read(lambda: run()[:, 0]).nonzero().flatten().tolist()
        return cls(model, heads, "first" if read == [0] else "last" if len(read) == 1 else "all")

    @property
    def every_head(self) -> list[tuple[int, int]]:
        return [(n, head) for n, count in enumerate(self.heads.values()) for head in range(count)]

    def collate(self, prompts: Sequence[Prompt], examples: Sequence[int]) -> Sequences:
        """A prompt that is continued is padded on the left, so that all end together."""
        model, continues = self.model, self.model.kind in GENERATING
        pad = getattr(model.config.get_text_config(), "pad_token_id", None) or 0
        wanted = _stack([x.wanted for x in prompts], UNUSED)
        fed, slots = wanted[:, :-1].relu(), wanted.size(1)

        def stack(rows: Sequence[Any], filler: int, after: Tensor | int) -> Tensor:
            stacked = _stack(rows, filler, "left" if continues else "right")
            return torch.cat([stacked, fed * 0 + after], 1) if continues else stacked

        tokens = {k: stack([x.tokens[k] for x in prompts], 0, 0) for k in prompts[0].tokens}
        tokens["input_ids"] = stack([x.tokens["input_ids"] for x in prompts], pad, fed)
        tokens["attention_mask"] = mask = stack([np.ones_like(x.segments) for x in prompts], 0, 1)
        if continues and not mask.all():
            tokens |= _accepted(model.module, position_ids=(mask.cumsum(1) - 1).relu())
        segments = stack([x.segments for x in prompts], -1, -1)
        others = {k: torch.cat([x.pictures[k] for x in prompts]) for k in prompts[0].pictures}
        query, places = stack([self._query(x) for x in prompts], 0, 0), torch.arange(slots)[None]
        if model.kind == "encoder-decoder":
            # Its width tells cross-attention from the rest, and is over 1, or heads may be packed.
            said = _stack([(*x.started, *x.wanted) for x in prompts], pad).relu()
            said = said if said.size(1) != mask.size(1) else torch.cat([said, said[:, -1:]], 1)
            first = torch.tensor([[len(x.started) - 1] for x in prompts])
            others["decoder_input_ids"], query = said, torch.arange(said.size(1)) == first
            places = (first + places).clip(max=said.size(1) - 1)
        evidence = pad_sequence([torch.tensor(x.evidence) for x in prompts], batch_first=True)
        shared = {"segments": segments, "query": (query / query.sum(1, keepdim=True))[:, None]}
        in_log = model.kind not in ("encoder", "span")
        answer = Answer(wanted, torch.tensor([x.foil for x in prompts]), in_log)
        return Sequences(
            examples=[*examples],
            evidence=evidence,
            sizes=[len(x.evidence) for x in prompts],
            layers=tuple(
                Layer(number=n, heads=x, count=evidence.size(1), **shared)
                for n, x in self.heads.items()
            ),
            answer=answer if model.has_head else None,
            tokens=tokens,
            others=others,
            is_segment=segments >= 0,
            places=places,
            blank=None if continues else getattr(model.processor, "mask_token_id", None),
            may_cache=max(0, mask.size(1) - slots - 1) if continues else 0,
        )

    def batches(self, prompts: Sequence[Prompt], examples: Sequence[int]) -> Iterator[Sequences]:
        """They come from the shortest to the longest."""
        part: list[int] = []
        for example in examples:
            padded = (len(part) + 1) * len(prompts[example].segments)
            if part and padded > TOKENS_AT_ONCE[self.model.device.type]:
                yield self.collate([prompts[x] for x in part], part)
                part = []
            part.append(example)
        yield self.collate([prompts[x] for x in part], part)

    def reads_of(self, prompt: Prompt) -> str:
        if self.model.kind in GENERATING:
            return "last"
        is_asked = prompt.asking is not None and (
            self.model.kind == "span" or not self.model.has_head
        )
        return "question" if is_asked else self.reads

    def _query(self, prompt: Prompt) -> np.ndarray:
        places = np.arange(len(prompt.segments))
        queries = {"first": places == 0, "last": places == places[-1], "all": places >= 0}
        return (queries | {"question": prompt.asking})[self.reads_of(prompt)]  # type: ignore


def _stack(rows: Sequence[Any], filler: int, side: str = "right") -> Tensor:
    return pad_sequence([torch.tensor(x).long() for x in rows], True, filler, side)


def _accepted(module: Any, **arguments: Any) -> dict[str, Any]:
    return {k: x for k, x in arguments.items() if k in inspect.signature(module.forward).parameters}
