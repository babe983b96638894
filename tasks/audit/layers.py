"""A layer of attention as the audit reads it: which queries, and which token is which segment."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from ...models.shared.probe import Call, Probe, Unreadable

Head = tuple[int, int | None]  # the number of a layer, and one of its heads or else all of them


@dataclass(frozen=True, kw_only=True)
class Layer:
    """A layer's tokens are its keys, counted on through its windows."""

    number: int  # as the model counts its layers, some of which may have no attention
    call: int  # among the probe's calls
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

    def take(self, examples: Sequence[int], count: int) -> "Layer":
        """Keep those examples of the batch, which have at most `count` segments."""
        segments, query = (x[[*examples]] if len(x) > 1 else x for x in (self.segments, self.query))
        return replace(self, segments=segments, query=query, count=count)

    def is_like(self, other: "Layer") -> bool:
        if self.cells is None or other.cells is None:
            return True
        return self.segments.shape == other.segments.shape and self.cells.equal(other.cells)


class FoundLayer(NamedTuple):
    number: int
    call: int
    heads: int


def list_heads(layers: Sequence[Layer | FoundLayer]) -> list[tuple[int, int]]:
    return [(layer.number, head) for layer in layers for head in range(layer.heads)]


def watching(
    layers: Sequence[Layer], visit: Callable[[Layer, Call], Tensor | None], skipped: int = 0
) -> Probe:
    """Make a probe that visits those layers alone, in a pass that skips its first few calls.

    A visit sees float32 on the batch's device, whatever the layer's own type and device are.
    """
    by_call = {layer.call - skipped: layer for layer in layers}

    def visit_layer(number: int, call: Call) -> Tensor | None:
        if not (layer := by_call.get(number)):
            return None
        expected = layer.query.size(2), layer.segments.size(1) // layer.windows
        if (call.output.size(2), call.values.size(2)) != expected:
            raise Unreadable(f"layer {layer.number} attends in another way on some inputs")
        own = call.with_heads(layer.heads).in_float32(layer.query.device)
        edited = visit(layer, own)
        return (own.output if edited is None else edited).to(call.output)

    return Probe(visit_layer)


@torch.enable_grad()
def find_layers(
    network: nn.Module, run: Callable[[], object], encoder: nn.Module | None = None
) -> list[tuple[FoundLayer, Call]]:
    """List the calls of attention in a pass over one example, with the block that each is in.

    Given an `encoder`, only those are listed in which a later part attends to what it encoded.
    """
    found, blocks, decoder_calls = [], [], []

    def visit(number: int, call: Call) -> None:
        # The decoder's first output is marked, and cross-attention's values never come from that.
        is_cross = call.output.requires_grad and not call.values.requires_grad
        if encoder is None or is_cross:
            heads = call.output.shape[:2].numel()
            found.append((FoundLayer(blocks[0] if blocks else len(found), number, heads), call))
        if number in decoder_calls:
            call.output.requires_grad_()

    def leave(*_: object) -> None:
        blocks.pop()

    with ExitStack() as hooks, Probe(visit) as probe:
        for listed in (x for x in network.modules() if isinstance(x, nn.ModuleList)):
            for index, block in enumerate(listed):
                enter = block.register_forward_pre_hook(lambda *_, x=index: blocks.append(x))
                hooks.enter_context(enter)
                hooks.enter_context(block.register_forward_hook(leave))
        if encoder is not None:
            ends = encoder.register_forward_hook(lambda *_: decoder_calls.append(probe.calls))
            hooks.enter_context(ends)
        run()
    return found
