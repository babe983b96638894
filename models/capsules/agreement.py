"""Two ways from primary capsules [batch, places, types, 8] to a capsule for each class.

Each also gives its attention over the places, [batch, places]. An edit of it reweighs what the
model applied, so its own attention changes nothing.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention

from ..shared.mechanisms import Mechanism, softmax

PRIMARY, FINAL = 8, 16  # the lengths of the capsules, under routing
START_GAIN = 3  # of queries and keys
TINY = 1e-30
TOLERANCE, MOST_ROUNDS = 1e-4, 2000  # of `reweigh`; it usually takes under ten


class Agreed(NamedTuple):
    capsules: Tensor  # [batch, classes, length]
    attention: Tensor  # [batch, places], as the weights give it
    weights: Tensor  # the couplings [batch, classes, places, types], or the heads' rows
    values: Tensor  # what they weigh


def squash(vectors: Tensor) -> Tensor:
    """v = s ‖s‖ / (1 + ‖s‖²), over the last axis."""
    length = vectors.float().norm(dim=-1, keepdim=True)
    return vectors * (length / (1 + length.square()))


class Routing(nn.Module):
    """Routing by agreement. The votes W_ij u_i are never formed: a pass is two products."""

    def __init__(self, places: int, types: int, classes: int, passes: int = 3) -> None:
        super().__init__()
        self.passes, self.length, capsules = passes, FINAL, places * types
        # With flat couplings, this starts the class capsules neither saturated nor near zero.
        scale = classes / (capsules * FINAL) ** 0.5
        self.weights = nn.Parameter(scale * torch.randn(classes, FINAL, PRIMARY, capsules))

    def forward(self, primary: Tensor) -> Agreed:
        """The attention is the sum of the last couplings to the longest capsule, at each place."""
        capsules, couplings = self.route(primary.flatten(1, 2))
        couplings = couplings.unflatten(2, primary.shape[1:3])
        return Agreed(capsules, _to_the_longest(couplings, capsules), couplings, primary)

    def edit(self, own: Agreed, attention: Tensor) -> Agreed:
        """Each place's last couplings, to every class, times new / own. Routing does not go on.

        The attention is still that of the class which the model chose by itself.
        """
        couplings = own.weights * (attention / own.attention.clamp(min=TINY))[:, None, :, None]
        inputs = own.values.flatten(1, 2).mT.contiguous()
        capsules = self._gather(inputs, couplings.flatten(2).transpose(0, 1)).transpose(0, 1)
        return Agreed(capsules, _to_the_longest(couplings, own.capsules), couplings, own.values)

    def capsules(self, primary: Tensor) -> Tensor:
        return self.route(primary.flatten(1, 2))[0]

    def route(self, primary: Tensor) -> tuple[Tensor, Tensor]:
        """[batch, capsules, 8] -> v [batch, classes, 16], and c [batch, classes, capsules]."""
        inputs, weights = primary.mT.contiguous(), self.weights.flatten(2)
        (batch, _, count), classes = inputs.shape, len(weights)
        logits = inputs.new_zeros(classes, batch, count)
        couplings = torch.full_like(logits, 1 / classes)
        sums = (inputs.flatten(1) @ weights.flatten(0, 1).T).view(batch, classes, FINAL)
        capsules = squash(sums.transpose(0, 1) / classes)
        for _ in range(self.passes - 1):
            pulled = (capsules @ weights).view(classes, batch, PRIMARY, count)
            logits = logits + (pulled * inputs).sum(2)  # (W u)·v = u·(Wᵀ v)
            couplings = logits.float().softmax(0)
            capsules = self._gather(inputs, couplings)
        return capsules.transpose(0, 1), couplings.transpose(0, 1)

    def _gather(self, inputs: Tensor, couplings: Tensor) -> Tensor:
        """v_j = squash(Σ_i c_ij W_ij u_i), with the classes first."""
        return squash((couplings[:, :, None] * inputs).flatten(2) @ self.weights.flatten(2).mT)


def _to_the_longest(couplings: Tensor, capsules: Tensor) -> Tensor:
    each = torch.arange(len(capsules), device=capsules.device)
    by_place = couplings[each, capsules.norm(dim=-1).argmax(-1)].sum(-1)
    return by_place / by_place.sum(-1, keepdim=True)


class SelfAttention(nn.Module):
    """A head for each type, over that type's places; then a convolution to a map for each class."""

    def __init__(self, grid: tuple[int, int], types: int, classes: int) -> None:
        super().__init__()
        self.grid, self.length = grid, (grid[0] - 2) * (grid[1] - 2)
        self.mechanism: Mechanism = softmax
        # Queries, keys and values. They start so that a place attends to those like itself.
        self.maps = nn.Parameter(torch.eye(PRIMARY).repeat(3, types, 1, 1))
        self.maps.data[:2] *= START_GAIN
        self.biases = nn.Parameter(torch.zeros(3, types, 1, PRIMARY))
        self.to_classes = nn.Conv2d(types * PRIMARY, classes, 3)

    def forward(self, primary: Tensor) -> Agreed:
        """The attention is what each place receives, averaged over heads and queries."""
        queries, keys, values = self._project(primary)
        return self._apply_rows(self.mechanism(queries / PRIMARY**0.5 @ keys.mT, None), values)

    def edit(self, own: Agreed, attention: Tensor) -> Agreed:
        """Each query keeps its own preferences, so the places' outputs keep their layout."""
        rows = reweigh(own.weights.flatten(1, 2), attention)
        return self._apply_rows(rows.view_as(own.weights), own.values)

    def capsules(self, primary: Tensor) -> Tensor:
        """For training, where softmax never needs the rows."""
        if self.mechanism is not softmax:
            return self(primary).capsules
        return self._to_capsules(scaled_dot_product_attention(*self._project(primary)))

    def _apply_rows(self, rows: Tensor, values: Tensor) -> Agreed:
        """[batch, types, places, places], and [batch, types, places, 8]."""
        received = rows.float().mean((1, 2))
        return Agreed(self._to_capsules(rows @ values), received, rows, values)

    def _project(self, primary: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        mapped = torch.einsum("bptc,mtcd->mbtpd", primary, self.maps) + self.biases[:, None]
        queries, keys, values = mapped.contiguous().unbind()
        return queries, keys, values

    def _to_capsules(self, outputs: Tensor) -> Tensor:
        channels = outputs.transpose(1, 2).reshape(len(outputs), *self.grid, -1)
        # Without this scale, one step of Adam would saturate the squash of a large map.
        return squash(self.to_classes(channels.permute(0, 3, 1, 2)).flatten(2) / self.length**0.5)


def reweigh(rows: Tensor, shares: Tensor) -> Tensor:
    """Sinkhorn's scaling: rows [batch, rows, places] that sum to 1, whose mean is `shares`."""
    rows, columns = rows.float().clamp(min=TINY), (shares > 0).float()[:, None]
    for _ in range(MOST_ROUNDS):
        scales = 1 / (columns @ rows.mT)
        received = (scales @ rows) * columns / rows.shape[1]
        done = (received - shares[:, None]).abs().sum(-1, keepdim=True) <= TOLERANCE
        if done.all():
            break
        better = columns * shares[:, None] / received.clamp(min=TINY)
        columns = torch.where(done, columns, better / better.amax(-1, keepdim=True))
    return rows * columns / (columns @ rows.mT).mT
