"""The log-odds of each token of an answer: with every source, with one hidden, or one deleted."""

import copy
import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from transformers import DynamicCache, EncoderDecoderCache

from ...models.shared.probe import Call, Probe
from ..core.errors import InputError
from .model import Model

PACKED_UP_TO = 1024  # tokens; past that a mask of every pair costs more than a second, short pass
BATCH_VALUES = 2**24  # the most in one tensor of a pass that reuses the cache
ATTENTION_LAYERS = {"full_attention", "sliding_attention", "chunked_attention"}

# It gets a layer's number, and a function for its weights as [heads, answer, prompt].
Reader = Callable[[int, Callable[[], Tensor]], None]


class Tokens(NamedTuple):
    prompt: np.ndarray
    answer: np.ndarray
    bare: np.ndarray  # the prompt with no source
    sources: np.ndarray  # [prompt], each token's distinct source, or -1
    statements: np.ndarray  # [answer], each token's statement
    source_count: int
    statement_count: int


class Passes(ABC):
    """The passes over one prompt. `start` comes first, since the others reuse its cache."""

    def __init__(self, model: Model, tokens: Tokens) -> None:
        self.model, self.tokens = model, tokens
        self.module: Any = model.module
        self.prompt, self.answer, self.sources = map(
            self._tensor, (tokens.prompt, tokens.answer, tokens.sources)
        )

    @staticmethod
    def of(model: Model, tokens: Tokens) -> "Passes":
        return (_EncoderDecoder if model.config.is_encoder_decoder else _Causal)(model, tokens)

    @abstractmethod
    def start(self, read: Reader | None = None) -> tuple[Tensor, Tensor]:
        """Give the log-odds, [answer], with every source and with none."""

    @abstractmethod
    def given(self, prompt: np.ndarray) -> Tensor:
        """Give the log-odds, [answer], after another prompt."""

    @abstractmethod
    def _seeing(self, visible: Tensor) -> Tensor:
        """[batch, prompt], whether each token can be attended to -> [batch, answer]."""

    @abstractmethod
    def _queries(self) -> int:
        """How many tokens run again for each hidden source."""

    def hiding_each(self) -> Tensor:
        """Late blocks, [sources, answer]. The sources keep the keys and values that they had."""
        config = self.model.config.get_text_config(decoder=True)
        largest = max(
            len(self.answer) * config.vocab_size,
            len(self.prompt) * max(config.hidden_size, self._queries()),
        )
        numbers = torch.arange(self.tokens.source_count, device=self.model.device)
        batches = numbers.split(max(1, BATCH_VALUES // largest))
        return torch.cat([self._seeing(self.sources != x[:, None]) for x in batches])

    def _tensor(self, ids: np.ndarray) -> Tensor:
        return torch.tensor(ids, dtype=torch.long, device=self.model.device)

    def _log_odds(self, logits: Tensor) -> Tensor:
        """[batch, answer, vocabulary] -> [batch, answer]."""
        logits, wanted = logits.float(), self.answer.expand(len(logits), -1)[..., None]
        chosen = logits.gather(-1, wanted)[..., 0]
        return chosen - logits.scatter_(-1, wanted, -torch.inf).logsumexp(-1)


class _Causal(Passes):
    def __init__(self, model: Model, tokens: Tokens) -> None:
        super().__init__(model, tokens)
        self._arguments = inspect.signature(self.module.forward).parameters
        self._ids = torch.cat([self.prompt, self.answer[:-1]])
        # The last token of the prompt runs again in any case, since it predicts the answer's first.
        self._late = min(int(np.flatnonzero(tokens.sources >= 0)[-1]) + 1, len(self.prompt) - 1)
        config = model.config.get_text_config(decoder=True)
        layers = {*(getattr(config, "layer_types", None) or ["full_attention"])}
        is_recurrent = getattr(self.module, "_is_stateful", False) or layers - ATTENTION_LAYERS
        self._cache = None if is_recurrent else DynamicCache()
        self._takes_any_mask = (
            self.module.is_backend_compatible()
            and "position_ids" in self._arguments
            and layers == {"full_attention"}
            and not (is_recurrent or getattr(config, "sliding_window", None))
        )

    def start(self, read: Reader | None = None) -> tuple[Tensor, Tensor]:
        length = len(self._ids)
        rows = torch.arange(len(self.prompt) - 1, length, device=self.model.device)

        def visit(layer: int, call: Call) -> None:
            assert read
            read(layer, lambda: call.weights(rows)[0, ..., : len(self.prompt)])

        if not self._takes_any_mask or length > PACKED_UP_TO:
            with Probe(visit) if read else nullcontext():
                [full] = self._run(self._ids[None], self._cache)
            return full, self.given(self.tokens.bare)
        # The prompt with no source rides in the same pass, and sees only the start that both share.
        shared, rest = self._after_shared_start(self.tokens.bare)
        places = torch.arange(length + len(rest), device=self.model.device)
        is_bare = places >= length
        unseen = (places > places[:, None]) | is_bare[:, None] & ~is_bare & (places >= shared)
        dtype = self.module.dtype
        with Probe(visit) if read else nullcontext():
            logits = self._logits(
                torch.cat([self._ids, rest])[None],
                self._cache,
                torch.cat([rows, places[-len(self.answer) :]]),
                attention_mask=(unseen.to(dtype) * torch.finfo(dtype).min)[None, None],
                position_ids=(places - is_bare * (length - shared))[None],
            )
        full, bare = self._log_odds(logits.view(2, len(self.answer), -1))
        return full, bare

    def given(self, prompt: np.ndarray) -> Tensor:
        shared, rest = self._after_shared_start(prompt)
        if len(rest) * len(prompt) > BATCH_VALUES:  # only a whole pass does without a mask
            shared, rest = 0, torch.cat([self._tensor(prompt), self.answer[:-1]])
        cache = _SharedStart(self._cache, shared) if self._cache and shared else None
        return self._run(rest[None], cache)[0]

    def _after_shared_start(self, prompt: np.ndarray) -> tuple[int, Tensor]:
        """Count the tokens that start both this prompt and ours. Give the rest, with the answer."""
        most = min(len(prompt), len(self.prompt)) - 1 if self._cache is not None else 0
        shared = int(np.argmax([*(prompt[:most] != self.tokens.prompt[:most]), True]))
        return shared, torch.cat([self._tensor(prompt[shared:]), self.answer[:-1]])

    def _queries(self) -> int:
        return len(self._ids) - self._late

    def _seeing(self, visible: Tensor) -> Tensor:
        if not self._cache:
            raise InputError(
                f"{self.model.name}: has layers that carry a state and do not attend, so a source "
                "cannot be hidden late. Use --method deletion."
            )
        mask = torch.nn.functional.pad(visible, (0, len(self.answer) - 1), value=True)
        places = torch.arange(self._late, len(self._ids), device=self.model.device)
        return self._run(
            self._ids[self._late :].expand(len(visible), -1),
            _SharedStart(self._cache, self._late),
            attention_mask=mask.long(),
            **{"position_ids": places[None]} if "position_ids" in self._arguments else {},
        )

    def _run(self, ids: Tensor, cache: DynamicCache | None, **inputs: Any) -> Tensor:
        rows = torch.arange(ids.size(1) - len(self.answer), ids.size(1), device=ids.device)
        return self._log_odds(self._logits(ids, cache, rows, **inputs))

    def _logits(
        self, ids: Tensor, cache: DynamicCache | None, rows: Tensor, **inputs: Any
    ) -> Tensor:
        inputs |= {"use_cache": False} if cache is None else {"cache": cache}
        inputs.setdefault("use_cache", True)
        if "logits_to_keep" in self._arguments:
            return self.module(input_ids=ids, logits_to_keep=rows, **inputs).logits
        return self.module(input_ids=ids, **inputs).logits[:, rows]


class _SharedStart(DynamicCache):
    """The first tokens of a cache, for any batch. It stores no new ones, to save memory."""

    def __init__(self, cache: DynamicCache, length: int) -> None:
        super().__init__()
        self.layers = [_sliced(x, 1, length) for x in cache.layers]

    def update(
        self, key_states: Tensor, value_states: Tensor, layer_idx: int, *_: Any, **__: Any
    ) -> tuple[Tensor, Tensor]:
        layer: Any = self.layers[layer_idx]
        keys, values = (
            torch.cat([kept.expand(len(new), -1, -1, -1), new], 2)
            for kept, new in ((layer.keys, key_states), (layer.values, value_states))
        )
        return keys, values


def _sliced(layer: Any, batch: int, length: int) -> Any:
    """A layer of a cache that is a view of another's."""
    view = copy.copy(layer)
    view.keys, view.values = (
        x[:, :, :length].expand(batch, -1, -1, -1) for x in (layer.keys, layer.values)
    )
    return view


class _EncoderDecoder(Passes):
    """A source is hidden from the decoder's cross-attention, after the encoder has read it."""

    def __init__(self, model: Model, tokens: Tokens) -> None:
        super().__init__(model, tokens)
        starts = (x.decoder_start_token_id for x in (self.module.generation_config, model.config))
        start = self.answer.new_tensor([next(x for x in starts if x is not None)])
        self._written = torch.cat([start, self.answer[:-1]])[None]
        self._cross = DynamicCache()

    def start(self, read: Reader | None = None) -> tuple[Tensor, Tensor]:
        def visit(number: int, call: Call) -> None:
            assert read
            if number % 2:  # each block attends to the answer, and then to the prompt
                read(number // 2, lambda: call.weights(slice(None))[0])

        self._encoded = self.module.get_encoder()(input_ids=self.prompt[None])[0]
        with Probe(visit) if read else nullcontext():
            [full] = self._decode(self._encoded, self._cross)
        return full, self.given(self.tokens.bare)

    def given(self, prompt: np.ndarray) -> Tensor:
        encoded = self.module.get_encoder()(input_ids=self._tensor(prompt)[None])[0]
        return self._decode(encoded, DynamicCache())[0]

    def _queries(self) -> int:
        return len(self.answer)

    def _seeing(self, visible: Tensor) -> Tensor:
        cross = DynamicCache()
        cross.layers = [_sliced(x, *visible.shape) for x in self._cross.layers]
        encoded = self._encoded.expand(len(visible), -1, -1)
        return self._decode(encoded, cross, attention_mask=visible.long())

    def _decode(self, encoded: Tensor, cross: DynamicCache, **inputs: Any) -> Tensor:
        output = self.module(
            encoder_outputs=(encoded,),
            decoder_input_ids=self._written.expand(len(encoded), -1),
            cache=EncoderDecoderCache(DynamicCache(), cross),
            use_cache=True,
            **inputs,
        )
        return self._log_odds(output.logits)
