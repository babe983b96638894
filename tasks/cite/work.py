"""The work that needs the model, in pieces. Each holds only arrays, and gives only arrays."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, cast

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import logsigmoid

from ..core.errors import InputError
from .model import GREEDY, Model, Record, Worker
from .passes import Passes, Tokens
from .settings import Method


class Head(NamedTuple):
    layer: int
    head: int
    weight: float


@dataclass(frozen=True)
class Generate:
    prompt: np.ndarray
    most: int  # new tokens

    @torch.no_grad()
    def run(self, worker: Worker) -> np.ndarray:
        model, module = worker.model, cast(Any, worker.model.module)
        prompt = torch.tensor(self.prompt, dtype=torch.long, device=model.device)[None]
        written = module.generate(
            input_ids=prompt,
            attention_mask=torch.ones_like(prompt),
            max_new_tokens=self.most,
            pad_token_id=0,  # nothing is padded, but it warns without one
            **GREEDY,
        )
        return written[0, 1 if model.config.is_encoder_decoder else prompt.size(1) :].cpu().numpy()


@dataclass(frozen=True)
class Measure:
    tokens: Tokens
    method: Method
    heads: Sequence[Head] = ()
    deleted: Sequence[np.ndarray] = ()  # the prompt without each source in turn, or nothing
    every_head: bool = False  # whether to give their attention, to fit on
    untrained: int | None = None  # the seed of an untrained model that is to stand in

    @torch.no_grad()
    def run(self, worker: Worker) -> "Measured":
        model = worker.model if self.untrained is None else worker.untrained(self.untrained)
        return _measure(model, self)


@dataclass(frozen=True)
class Measured(Record):
    """What was not asked for has no rows."""

    scores: np.ndarray  # [statements, sources]
    log_probability: np.ndarray  # [statements]
    support: np.ndarray  # [statements]
    falls: np.ndarray  # [statements, sources], of the log-probability when one is really deleted
    attention: np.ndarray  # [layers, heads, statements, sources]


def _measure(model: Model, piece: Measure) -> Measured:
    tokens, passes = piece.tokens, Passes.of(model, piece.tokens)
    statements = torch.arange(tokens.statement_count)[:, None] == torch.tensor(tokens.statements)
    sums = statements.float().to(model.device)  # [statements, answer]
    means = sums / sums.sum(1, keepdim=True).clamp(min=1)
    attention: dict[int, Tensor] = {}

    def read(layer: int, weights: Callable[[], Tensor]) -> None:
        if piece.every_head or any(x.layer == layer for x in piece.heads):
            by_token = means @ weights().float()
            by_source = by_token.new_zeros(*by_token.shape[:2], tokens.source_count + 1)
            attention[layer] = by_source.index_add_(2, passes.sources + 1, by_token)[..., 1:]

    reads = piece.every_head or piece.method == "heads"
    odds, bare = passes.start(read if reads else None)
    if piece.every_head and not attention:
        raise InputError(f"{model.name}: its attention cannot be read. Use another --method.")
    for layer, head, _ in piece.heads:
        if not 0 <= head < len(attention.get(layer, ())):
            raise InputError(f"{model.name}: has no head {layer}.{head}. Fit the heads again.")
    falls = every_head = torch.empty(0)
    if piece.deleted:
        deleted = torch.stack([passes.given(x) for x in piece.deleted])
        falls = sums @ (logsigmoid(odds) - logsigmoid(deleted)).T
    if piece.every_head:
        every_head = torch.stack([*attention.values()])
    if piece.method == "heads":
        scores = torch.stack([x.weight * attention[x.layer][x.head] for x in piece.heads]).sum(0)
    elif piece.method == "blocks":
        # Odds, unlike a probability near 1, still show what a token that is copied has lost.
        scores = sums @ (odds - passes.hiding_each()).T
    else:
        scores = falls
    support = -torch.expm1(means @ (logsigmoid(bare) - logsigmoid(odds)))
    found = scores, sums @ logsigmoid(odds), support.clamp(min=0) + 0, falls, every_head
    return Measured(*(x.contiguous().numpy(force=True) for x in found))
