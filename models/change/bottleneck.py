"""The last step of the encoder: tokens -> all that the decoder sees, and the two maps.

Tokens are [batch, 2, 1 + cells, width], each picture's CLS first. A map p, [batch, 2, cells], lies
over its own picture and may sum to less than 1. It is the mean of the heads' own, and an
override reweighs each of those.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from ..shared.mechanisms import Mechanism, softmax
from .blocks import Block, Heads

ROUNDING = 1e-5


class Passed(NamedTuple):
    memory: Tensor  # [batch, vectors, width]
    maps: Tensor  # p, averaged over the heads


class Bottleneck(nn.Module):
    """TAB. Each option undoes one of its four changes to an ordinary block."""

    def __init__(
        self, width: int, heads: int = 1, own: bool = False, skip: bool = False, gated: bool = True
    ) -> None:
        super().__init__()
        self.own, self.skip, self.gated = own, skip, gated
        self.mechanism: Mechanism = softmax
        self.norm, self.heads = nn.LayerNorm(width), Heads(width, heads)
        for passing in (self.heads.value, self.heads.out):  # two random maps would squash detail
            nn.init.eye_(passing.weight)

    def forward(self, tokens: Tensor, override: Tensor | None = None) -> Passed:
        asked = self.norm(tokens)
        scores = self.heads.scores(self._looking(asked), asked)
        p = self.mechanism(scores, None)[..., 1:]  # [batch, 2, heads, 1, cells]
        p = p if override is None else reweigh_heads(p[..., 0, :], override)[..., None, :]
        weights = gate(p) if self.gated else with_cls(p)
        memory = self.heads.merge(weights @ self.heads.split(self.heads.value(asked)))[:, :, 0]
        memory = memory + self._looking(tokens)[:, :, 0] if self.skip else memory
        return Passed(memory, p.mean((2, 3)))

    def _looking(self, tokens: Tensor) -> Tensor:
        """The CLS that looks at each picture, [batch, 2, 1, width]."""
        return tokens[:, :, :1] if self.own else tokens[:, :, :1].flip(1)


class OrdinaryBlock(nn.Module):
    """The baseline: both pictures through one more block. A map is CLS's weights on its patches."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.block, self.norm = Block(width, heads), nn.LayerNorm(width)

    def forward(self, tokens: Tensor, override: Tensor | None = None) -> Passed:
        heads, length, joined = self.block.heads, tokens.shape[2], tokens.flatten(1, 2)
        normed = self.block.norm(joined)
        firsts = length * torch.arange(2, device=tokens.device)
        rows = heads.scores(normed[:, firsts], normed).softmax(-1)  # [batch, heads, 2, tokens]
        patches = firsts[:, None] + torch.arange(1, length, device=tokens.device)
        patches = patches.expand(*rows.shape[:2], -1, -1)
        p, mixed = rows.gather(-1, patches), heads(normed)
        if override is not None:
            p = reweigh_heads(p.transpose(1, 2), override).transpose(1, 2)
            rest = nn.functional.normalize(rows.scatter(-1, patches, 0), p=1, dim=-1)
            rows = (rest * with_cls(p)[..., :1]).scatter(-1, patches, p)
            mixed = mixed.index_copy(2, firsts, rows @ heads.split(heads.value(normed)))
        return Passed(self.norm(self.block.finish(joined, mixed)), p.mean(1))


def with_cls(p: Tensor) -> Tensor:
    """(1 − s, p), where s = Σp."""
    return torch.cat([(1 - p.sum(-1, keepdim=True)).clamp(min=0), p], -1)


def gate(p: Tensor) -> Tensor:
    """s (1 − s, p), so that nothing passes when p is zero."""
    return p.sum(-1, keepdim=True) * with_cls(p)


def reweigh_heads(p: Tensor, override: Tensor) -> Tensor:
    """Each head's p [batch, 2, heads, cells] times new / own, so that their mean is the override.

    Where a head would then sum to more than 1, all move towards the override until none does.
    """
    own, asked = p.mean(-2, keepdim=True), override[:, :, None]
    reweighed = torch.where(own > 0, p / own, 1) * asked
    sums, total = reweighed.sum(-1, keepdim=True), asked.sum(-1, keepdim=True)
    needed = (sums - 1 - ROUNDING).relu() / (sums - total).clamp(min=ROUNDING)
    edited = reweighed.lerp(asked, needed.amax(-2, keepdim=True).clamp(max=1))
    return edited.where(~asked.isnan(), p)
