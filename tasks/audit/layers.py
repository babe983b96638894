"""A layer of attention as the audit reads it: which queries, and which token is which segment."""

from dataclasses import dataclass
from functools import cached_property

from torch import Tensor
from torch.nn import functional

from .probe import Call


@dataclass(frozen=True, kw_only=True)
class Layer:
    """Its tokens are its keys, counted on through the windows."""

    number: int  # among the probe's calls
    heads: int
    segments: Tensor  # [examples or 1, tokens], each one's segment, or -1
    count: int  # of the segments
    query: Tensor  # [examples or 1, windows, queries], each one's share in what the answer reads
    cells: Tensor | None = None  # [rows, columns] of tokens, which may be finer than the segments

    @property
    def windows(self) -> int:
        return self.query.size(1)

    @property
    def pools(self) -> bool:
        """Whether its queries are others than its tokens."""
        return self.query[0].numel() != self.segments.size(1)

    @cached_property
    def rows(self) -> Tensor:
        return self.query.flatten(0, 1).any(0).nonzero()[:, 0]

    def mix(self, queries: Tensor, weights: Tensor) -> Tensor:
        """[examples or 1, windows, rows] times a call's weights -> [examples, heads, tokens]."""
        mixed = queries[:, :, None, None] @ weights.unflatten(0, (-1, self.windows))
        return mixed[:, :, :, 0].transpose(1, 2).flatten(2)

    def read(self, call: Call) -> Tensor:
        """Each head's weights, [examples, heads, tokens]."""
        return self.mix(self.query[..., self.rows], call.weights(self.rows))

    def to_segments(self, weights: Tensor) -> Tensor:
        """[examples, ..., tokens] -> [examples, ..., segments], by summing."""
        places = (self.segments + 1).view(len(self.segments), *[1] * (weights.ndim - 2), -1)
        sums = weights.new_zeros(*weights.shape[:-1], self.count + 1)
        return sums.scatter_add_(-1, places.expand_as(weights), weights)[..., 1:]

    def to_tokens(self, by_segment: Tensor) -> Tensor:
        """[examples, segments] -> [examples, tokens]: its segment's value, or 0 without one."""
        places = (self.segments + 1).expand(len(by_segment), -1)
        return functional.pad(by_segment, (1, 0)).gather(1, places)

    def is_like(self, other: "Layer") -> bool:
        if self.cells is None or other.cells is None:
            return True
        return self.segments.shape == other.segments.shape and self.cells.equal(other.cells)


def list_heads(layers: tuple[Layer, ...]) -> list[tuple[int, int]]:
    return [(n, head) for n, layer in enumerate(layers) for head in range(layer.heads)]
