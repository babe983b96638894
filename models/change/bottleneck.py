"""The last step of the encoder: tokens -> all that the decoder sees, and the two maps.

Tokens are [batch, 2, 1 + cells, width], each picture's CLS first. A map p, [batch, 2, cells], lies
over its own picture and may sum to less than 1. An override replaces it in every head.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from .blocks import Block, Heads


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
        self.norm, self.heads = nn.LayerNorm(width), Heads(width, heads)

    def forward(self, tokens: Tensor, override: Tensor | None = None) -> Passed:
        asked = self.norm(tokens)
        order = [0, 1] if self.own else [1, 0]  # whose CLS looks at each picture
        p = self.heads.weights(asked[:, order, :1], asked)[..., 1:]  # [batch, 2, heads, 1, cells]
        p = _overridden(p, override)
        weights = gate(p) if self.gated else with_cls(p)
        memory = self.heads.merge(weights @ self.heads.split(self.heads.value(asked)))[:, :, 0]
        return Passed(memory + tokens[:, order, 0] if self.skip else memory, p.mean((2, 3)))


class OrdinaryBlock(nn.Module):
    """The baseline: both pictures through one more block. A map is CLS's weights on its patches."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.block, self.norm = Block(width, heads), nn.LayerNorm(width)

    def forward(self, tokens: Tensor, override: Tensor | None = None) -> Passed:
        heads, length, joined = self.block.heads, tokens.shape[2], tokens.flatten(1, 2)
        normed = self.block.norm(joined)
        firsts = torch.tensor([0, length], device=tokens.device)
        rows = heads.weights(normed[:, firsts], normed)  # [batch, heads, 2, tokens]
        patches = firsts[:, None] + torch.arange(1, length, device=tokens.device)
        patches = patches.expand(*rows.shape[:2], -1, -1)
        p, mixed = rows.gather(-1, patches), heads(normed)
        if override is not None:
            p = override[:, None].where(~override[:, None].isnan(), p)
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


def _overridden(p: Tensor, override: Tensor | None) -> Tensor:
    if override is None:
        return p
    override = override[:, :, None, None]
    return override.where(~override.isnan(), p)
