"""Put prompts into batches of tokens, and find out how a model of transformers may be run on them.

Padding and caching are used only where they are seen to give what a plain pass gives.
"""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence
from torch.utils.hooks import RemovableHandle

from ...models.shared.probe import Call, Unreadable
from ..core.errors import InputError
from .batch import Batch, Pools, Run
from .checks import agree, blaming, check_passes, check_probe, has_gradients, without_gradients
from .layers import FoundLayer, Layer, find_layers, watching
from .layout import find_read
from .methods import Need
from .model import Model, noise_like
from .placement import is_out_of_memory
from .prompts import Prompt
from .target import UNUSED, Target


@dataclass(frozen=True, kw_only=True)
class TokenBatch(Batch):
    tokens: dict[str, Tensor]  # the model's inputs that have a value for each token
    others: dict[str, Tensor]  # any other inputs, such as a decoder's tokens
    segments: Tensor  # [examples, tokens], each one's segment, or -1
    blank: int | None  # the token that stands for one that is taken out

    @abstractmethod
    def read(self, output: Any) -> Tensor:
        """Take the logits of the answer, [examples, slots, classes], from the model's output."""

    def bind(self, model: Model) -> Run:
        inputs = self.tokens | self.others | accepted(model.module, use_cache=False)
        return lambda: self.read(model.module(**inputs))

    def whole(self) -> Self:
        """Run every token, as a gradient by the inputs needs."""
        return self

    @property
    def query_count(self) -> int:
        return self.others.get("decoder_input_ids", self.segments).size(1)

    def without(self, removed: Tensor) -> Self:
        """No token attends to those that are taken out."""
        gone = nn.functional.pad(removed, (1, 0)).gather(1, self.segments + 1)
        tokens = self.tokens | {
            "attention_mask": self.tokens["attention_mask"].masked_fill(gone, 0)
        }
        if self.blank is not None:
            tokens["input_ids"] = tokens["input_ids"].masked_fill(gone, self.blank)
        return replace(self, tokens=tokens)

    def inputs(self, model: Model) -> Tensor:
        return _embedding(model)(self.tokens["input_ids"])

    def baseline(self, model: Model) -> Tensor:
        """Each word becomes the blank token, or without one, the mean of the text's embeddings."""
        inputs, is_word = self.inputs(model), self.segments[..., None] >= 0
        if self.blank is None:
            blank = (inputs * is_word).sum(1, keepdim=True) / is_word.sum(1, keepdim=True)
        else:
            blank = _embedding(model)(self.segments.new_full([1, 1], self.blank))
        return torch.where(is_word, blank, inputs)

    def run_on(self, model: Model, inputs: Tensor) -> Tensor:
        run = self.whole().bind(model)
        with _embedding_as(model, inputs):
            return run()

    def pools(self, inputs: Tensor) -> Pools:
        def of_tokens(weights: Tensor) -> Tensor:
            by_token = weights.reshape(*self.segments.shape, -1).sum(2)
            sums = by_token.new_zeros(len(by_token), self.evidence.size(1) + 1)
            return sums.scatter_add_(1, self.segments + 1, by_token)[:, 1:]

        return dict.fromkeys([tuple(inputs.shape[1:]), (inputs.size(1),)], of_tokens)


class Collator(ABC):
    """This makes the batches of one model. `examine` settles what that model allows."""

    batch_class: ClassVar[type[TokenBatch]]
    padding_side: ClassVar[str] = "right"
    in_log: ClassVar[bool] = False  # whether the score is a log-probability

    def __init__(self, model: Model) -> None:
        self.model, self.layers, self.pads = model, list[FoundLayer](), True
        self.blank: int | None = getattr(model.processor, "mask_token_id", None)
        self.is_batched = True
        self.row: int | None = None  # the one that the answer is read from, if there is only one
        self.lacking: dict[Need, str] = {}

    def query(self, prompt: Prompt) -> np.ndarray:
        """Say which of the queries in each layer the answer is read from."""
        places = np.arange(len(prompt.segments))
        return places >= 0 if self.row is None else places == places[self.row]

    def target(self, prompts: Sequence[Prompt]) -> Target | None:
        wanted, foils = stack([x.wanted for x in prompts], UNUSED), [x.foil for x in prompts]
        return Target(wanted, torch.tensor(foils), self.in_log, False, self.model.is_multi_label)

    def own_fields(self, prompts: Sequence[Prompt], tokens: dict[str, Tensor]) -> dict[str, Any]:
        """Give any fields that the task's kind of batch adds, or has in another form."""
        return {}

    def length(self, prompt: Prompt) -> int:
        return len(prompt.segments)

    def collate(self, prompts: Sequence[Prompt], examples: Sequence[int] = ()) -> TokenBatch:
        pad = getattr(self.model.config.get_text_config(), "pad_token_id", None) or 0
        padded = partial(stack, side=self.padding_side)
        tokens = {k: padded([x.tokens[k] for x in prompts], 0) for k in prompts[0].tokens}
        tokens["input_ids"] = padded([x.tokens["input_ids"] for x in prompts], pad)
        tokens["attention_mask"] = padded([np.ones_like(x.segments) for x in prompts], 0)
        segments, query = (
            padded([x.segments for x in prompts], -1),
            padded([*map(self.query, prompts)], 0),
        )
        evidence = pad_sequence([torch.tensor(x.evidence) for x in prompts], batch_first=True)
        shared: dict[str, Any] = {
            "segments": segments,
            "query": (query / query.sum(1, keepdim=True))[:, None],
        }
        fields = {
            "examples": [*examples] or [*range(len(prompts))],
            "evidence": evidence,
            "sizes": [len(x.evidence) for x in prompts],
            "layers": tuple(
                Layer(**x._asdict(), count=evidence.size(1), **shared) for x in self.layers
            ),
            "target": self.target(prompts),
            "tokens": tokens,
            "others": {k: torch.stack([x.others[k] for x in prompts]) for k in prompts[0].others},
            "segments": segments,
            "blank": self.blank,
        }
        return self.batch_class(**fields | self.own_fields(prompts, tokens))

    def batches(self, prompts: Any, examples: Sequence[int]) -> Iterator[TokenBatch]:
        """`prompts` has each example's. The examples come from the shortest to the longest."""
        part: list[int] = []
        for example in examples:
            lengths = [self.length(prompts[x]) for x in (*part, example)]
            is_full = len(lengths) > self.model.examples_at_once(max(lengths))
            if part and (is_full or not self.is_batched or (len({*lengths}) > 1 and not self.pads)):
                yield self.collate([prompts[x] for x in part], part)
                part = []
            part.append(example)
        yield self.collate([prompts[x] for x in part], part)

    @torch.no_grad()
    def examine(self, longer: Prompt, shorter: Prompt, finds_row: bool = False) -> None:
        """With `finds_row`, gradients show which token the model reads its answer from."""
        model = self.model
        with blaming(model.name, f"fails on {self.length(longer)} tokens"):
            first, plain = self.run([longer]), self.run([shorter])
            if not agree(model, first, self.run([longer])):
                cause = "two passes over the same input differ, or are not finite"
                raise InputError(f"{model.name}: cannot be audited, since {cause}.")
        self.settle(longer, first)
        self.pads = succeeds(lambda: agree(model, self.run([longer, shorter])[1:], plain))
        pair = [longer, shorter] if self.pads else [shorter, shorter]
        check_passes(model, self.on_device(pair), self.on_device([shorter]), "a batch of two")
        if self.blank is None and not succeeds(partial(self._obeys_the_mask, shorter)):
            blanks = (
                getattr(model.processor, f"{x}_token_id", None) for x in ("unk", "pad", "eos")
            )
            self.blank = next((x for x in blanks if x is not None), 0)
        if not has_gradients(model, self.on_device([shorter])):
            self.lacking |= without_gradients(model, "it gives no gradient by its embeddings")
        try:
            self._find_attention(longer, shorter, finds_row)
            two, one = self.on_device(pair), self.on_device([shorter])
            # A vision tower may attend once for each picture, which shifts the later calls.
            self.is_batched = succeeds(lambda: check_probe(model, two, one) is None)
            if not self.is_batched:
                check_probe(model, one, one)
        except Unreadable as cause:
            self.layers, self.lacking[Need.ATTENTION] = [], str(cause)

    def settle(self, prompt: Prompt, plain: Tensor) -> None:  # noqa: B027
        """Turn on any faster ways to run that still give the `plain` logits of that prompt."""

    def on_device(self, prompts: Sequence[Prompt]) -> TokenBatch:
        return self.collate(prompts).to(self.model.device)

    def run(self, prompts: Sequence[Prompt]) -> Tensor:
        return self.on_device(prompts).shortened().bind(self.model)()

    def _obeys_the_mask(self, prompt: Prompt) -> bool:
        """Say whether a token that is masked has no say, whichever token it is."""
        batch = self.on_device([prompt])
        first = torch.zeros_like(batch.evidence, dtype=torch.bool).index_fill(
            1, batch.segments.new_zeros(1), True
        )
        other = replace(batch, blank=int(batch.tokens["input_ids"][batch.segments == 1][0]))
        return agree(self.model, *(x.without(first).bind(self.model)() for x in (batch, other)))

    def _find_attention(self, longer: Prompt, shorter: Prompt, finds_row: bool) -> None:
        model, decodes = self.model, has_decoder(self.model)
        module: Any = model.module
        batch, encoder = self.on_device([shorter]), module.get_encoder() if decodes else None
        shape = batch.query_count, batch.segments.size(1)
        found = find_layers(module, batch.bind(model), encoder)
        self.layers = [layer for layer, call in found if _shape_of(call) == shape]
        if not self.layers:
            raise Unreadable("it has no attention over all its tokens that we can read")
        if len({x.number for x in self.layers}) < len(self.layers):  # its blocks are shared
            self.layers = [x._replace(number=n) for n, x in enumerate(self.layers)]
        if finds_row and Need.BACKWARD in self.lacking:
            raise Unreadable("it gives no gradient that would show which token it reads")
        if finds_row:
            self.row, other = (self._find_row(x) for x in (shorter, longer))
            if self.row != other:
                raise Unreadable("it reads its answer at another token in each text")
        if decodes:
            self.lacking[Need.CHAIN] = "only its cross-attention is read"
        elif self.lacking.keys().isdisjoint({Need.GRADIENTS, Need.CHAIN}) and self._mixes_otherwise(
            shorter
        ):
            self.lacking[Need.CHAIN] = "some of its layers mix tokens by other means than attention"

    def _find_row(self, prompt: Prompt) -> int | None:
        """Give 0 for the first token, and count any other back from the end."""
        batch = self.on_device([prompt])
        run = batch.bind(self.model)
        is_read = find_read(lambda: run()[:, 0], batch.layers[-1])
        [row, *more] = is_read.nonzero().flatten().tolist() or [0, 0]
        return None if more else row and row - len(is_read)

    @torch.enable_grad()
    def _mixes_otherwise(self, prompt: Prompt) -> bool:
        """Say whether one token still reaches another when each attends to itself alone."""
        batch, values = self.on_device([prompt]), []
        blocks = getattr(self.model.config.get_text_config(), "num_hidden_layers", 0)
        inputs = batch.inputs(self.model).detach().requires_grad_()
        run = batch.bind(self.model)
        apart = watching(batch.layers, lambda _, call: values.append(call.values) or call.values)
        with _embedding_as(self.model, inputs), apart:
            run()
        own = values[-1][:, :, -1]
        [slopes] = torch.autograd.grad(own, inputs, noise_like(own))
        return len(batch.layers) < blocks or bool(slopes[:, :-1].any())


def stack(rows: Sequence[Any], filler: int, side: str = "right") -> Tensor:
    return pad_sequence([torch.tensor(x).long() for x in rows], True, filler, side)


def accepted(module: Any, **arguments: Any) -> dict[str, Any]:
    return {k: x for k, x in arguments.items() if k in inspect.signature(module.forward).parameters}


def succeeds(check: Callable[[], bool]) -> bool:
    try:
        return check()
    except Exception as error:  # the model's own code may raise anything
        if is_out_of_memory(error):
            raise
        return False


def has_decoder(model: Model) -> bool:
    return bool(getattr(model.config, "is_encoder_decoder", False))


def _shape_of(call: Call) -> tuple[int, int]:
    return call.output.size(2), call.values.size(2)


def _embedding_as(model: Model, inputs: Tensor) -> RemovableHandle:
    """Give a context in which those are the next embeddings that the model looks up."""

    def swap(_: object, __: object, own: Tensor) -> Tensor:
        hook.remove()  # a decoder may share the embedding
        return torch.cat(
            [inputs.to(own), own[:, inputs.size(1) :]], 1
        )  # a model may pad them further

    return (hook := _embedding(model).register_forward_hook(swap))


def _embedding(model: Model) -> nn.Module:
    module: Any = model.module
    return (module.get_encoder() if has_decoder(model) else module).get_input_embeddings()
