"""Two ways from primary capsules [batch, places, types, 8] to a capsule for each class.

Each also gives its attention over the places, [batch, places], and takes an edit of it.
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention

PRIMARY, FINAL = 8, 16  # the lengths of the capsules, under routing
START_GAIN = 3  # of queries and keys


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

    def forward(self, primary: Tensor, edit: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """The attention is the sum of the last couplings to the longest capsule, at each place."""
        batch, places, types, _ = primary.shape
        if edit is not None:
            primary = primary * (places * edit)[..., None, None]
        capsules, couplings = self.route(primary.flatten(1, 2))
        predicted = capsules.norm(dim=-1).argmax(-1)
        own = couplings[torch.arange(batch), predicted].view(batch, places, types).sum(-1)
        return capsules, own / own.sum(-1, keepdim=True)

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
            capsules = squash((couplings[:, :, None] * inputs).flatten(2) @ weights.mT)
        return capsules.transpose(0, 1), couplings.transpose(0, 1)


class SelfAttention(nn.Module):
    """A head for each type, over that type's places; then a convolution to a map for each class."""

    def __init__(self, grid: tuple[int, int], types: int, classes: int) -> None:
        super().__init__()
        self.grid, self.length = grid, (grid[0] - 2) * (grid[1] - 2)
        # Queries, keys and values. They start so that a place attends to those like itself.
        self.maps = nn.Parameter(torch.eye(PRIMARY).repeat(3, types, 1, 1))
        self.maps.data[:2] *= START_GAIN
        self.biases = nn.Parameter(torch.zeros(3, types, 1, PRIMARY))
        self.to_classes = nn.Conv2d(types * PRIMARY, classes, 3)

    def forward(self, primary: Tensor, edit: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """The attention is what each place receives, averaged over heads and queries."""
        outputs, rows = self.attend(primary, edit)
        return self._to_capsules(outputs), rows.detach().float().mean((1, 2))

    def capsules(self, primary: Tensor) -> Tensor:
        """For training, which never needs the rows."""
        return self._to_capsules(scaled_dot_product_attention(*self._project(primary)))

    def attend(self, primary: Tensor, edit: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """The heads' outputs [batch, types, places, 8], and their rows of attention."""
        queries, keys, values = self._project(primary)
        if edit is not None:
            rows = edit[:, None, None]
            return (rows @ values).expand_as(values), rows
        rows = (queries / PRIMARY**0.5 @ keys.mT).softmax(-1)
        return rows @ values, rows

    def _project(self, primary: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        mapped = torch.einsum("bptc,mtcd->mbtpd", primary, self.maps) + self.biases[:, None]
        queries, keys, values = mapped.contiguous().unbind()
        return queries, keys, values

    def _to_capsules(self, outputs: Tensor) -> Tensor:
        channels = outputs.transpose(1, 2).reshape(len(outputs), *self.grid, -1)
        # Without this scale, one step of Adam would saturate the squash of a large map.
        return squash(self.to_classes(channels.permute(0, 3, 1, 2)).flatten(2) / self.length**0.5)
