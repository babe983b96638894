"""Transformer parts whose attention can be taken apart."""

import torch
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention

MLP_START = 0.1  # of the usual scale, so that a token keeps what its patch looks like


class Heads(nn.Module):
    """The four projections of attention."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.query, self.key, self.value, self.out = (nn.Linear(width, width) for _ in range(4))

    def split(self, tokens: Tensor) -> Tensor:
        """[..., tokens, width] -> [..., heads, tokens, head width]."""
        return tokens.unflatten(-1, (self.heads, -1)).transpose(-2, -3)

    def merge(self, mixed: Tensor) -> Tensor:
        return self.out(mixed.transpose(-2, -3).flatten(-2))

    def scores(self, asking: Tensor, asked: Tensor) -> Tensor:
        """[..., heads, asking, asked], in float32."""
        query, key = self.split(self.query(asking)), self.split(self.key(asked))
        return (query @ key.mT / key.shape[-1] ** 0.5).float()

    def forward(self, tokens: Tensor) -> Tensor:
        """Self-attention, before the heads are merged."""
        query, key, value = (self.split(x(tokens)) for x in (self.query, self.key, self.value))
        return scaled_dot_product_attention(query, key, value)


class Block(nn.Module):
    """A ViT block. With `matching`, it starts with W_k = W_q, so a token finds its like."""

    def __init__(self, width: int, heads: int, matching: bool = False) -> None:
        super().__init__()
        self.norm, self.heads = nn.LayerNorm(width), Heads(width, heads)
        self.mlp = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 2 * width), nn.GELU(), nn.Linear(2 * width, width)
        )
        self.mlp[-1].get_parameter("weight").data.mul_(MLP_START)
        if matching:
            nn.init.normal_(self.heads.query.weight, std=width**-0.5)
            self.heads.key.load_state_dict(self.heads.query.state_dict())

    def forward(self, tokens: Tensor) -> Tensor:
        return self.finish(tokens, self.heads(self.norm(tokens)))

    def finish(self, tokens: Tensor, mixed: Tensor) -> Tensor:
        tokens = tokens + self.heads.merge(mixed)
        return tokens + self.mlp(tokens)


def sinusoids(grid: tuple[int, int], width: int) -> Tensor:
    """Each cell's place, [cells, width], at a root mean square of 0.5."""
    places = torch.cartesian_prod(*map(torch.arange, grid))[..., None]
    slowest = 1 / max(grid)
    angles = places * (2 / slowest) ** torch.linspace(0, 1, width // 4) * slowest
    return torch.cat([angles.sin(), angles.cos()], -1).flatten(1) / 2**0.5
