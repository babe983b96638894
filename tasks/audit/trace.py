"""Read every head's weights in one forward pass, and their gradients in one backward pass."""

from dataclasses import dataclass, field

import torch
from torch import Tensor

from ...models.shared.probe import EVERY_ROW, Call, Unreadable
from .batch import Batch, Run
from .edits import sum_values
from .layers import Layer, watching
from .target import Target

KEPT_WEIGHTS = 2**26  # the most numbers that are kept, so that two rollouts work them out once


@dataclass(frozen=True)
class Trace:
    """What one pass showed. Its lists have an entry for each layer."""

    output: Tensor
    target: Target | None  # with the model's own choices filled in
    layers: tuple[Layer, ...]
    heads: Tensor  # [examples, heads of all layers, segments], as shares of all tokens' weight
    rows: list[Tensor]  # [examples, heads, tokens], the weights that the answer is read from
    value_sums: list[Tensor]  # as `sum_values` gives them
    calls: list[Call]  # or only the last layer's, unless all were asked for
    gradients: list[Tensor]  # of the score, by the output of each of the calls
    _kept: dict[int, Tensor] = field(default_factory=dict)

    def weights(self, index: int) -> Tensor:
        """Give a call's whole matrices, [batch, heads, queries, keys]."""
        weights = self._kept[index] if index in self._kept else self.calls[index].weights(EVERY_ROW)
        if weights.numel() * len(self.calls) <= KEPT_WEIGHTS:
            self._kept[index] = weights
        return weights


def trace_attention(
    run: Run, batch: Batch, every_call: bool = False, with_gradients: bool = False
) -> Trace:
    if not batch.layers:
        with torch.no_grad():
            output, no_heads = run(), batch.evidence[:, None][:, :0]
        return Trace(
            output, batch.target and batch.target.settled(output), (), no_heads, [], [], [], []
        )
    layers, rows, sums, calls, gradients = batch.layers, [], [], [], ()

    @torch.no_grad()
    def visit(layer: Layer, call: Call) -> None:
        rows.append(layer.read(call))
        sums.append(sum_values(layer, call, batch.evidence))
        if every_call or layer is layers[-1]:
            calls.append(call)

    def visit_with_gradients(layer: Layer, call: Call) -> None:
        visit(layer, call)
        if calls:
            call.output.requires_grad_()

    with torch.set_grad_enabled(with_gradients):
        with watching(layers, visit_with_gradients if with_gradients else visit):
            output = run()
        if len(rows) < len(layers):
            raise Unreadable("some of its layers do not attend on every input")
        target = batch.target and batch.target.settled(output)
        if with_gradients and target:
            ends = [x.output for x in calls]
            gradients = torch.autograd.grad(
                target.score(output).sum(), ends, materialize_grads=True
            )
    heads = torch.cat([x.to_segments(row) for x, row in zip(layers, rows, strict=True)], 1)
    return Trace(output.detach(), target, layers, heads, rows, sums, calls, [*gradients])
