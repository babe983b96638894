"""One head of attention from the nodes of one graph to those of another, or of itself."""

from torch import Tensor, nn

from ..shared.mechanisms import Mechanism, softmax

START_SCALE = 0.3  # of the output's usual weights


class NodeAttention(nn.Module):
    """Queries and keys start as the identity, so a word first attends to the nodes that bear it.

    Both sides are [batch, nodes, width], and normalised. `valid` is [batch, other].
    """

    def __init__(self, width: int, mechanism: Mechanism = softmax) -> None:
        super().__init__()
        self.mechanism = mechanism
        # With one head, the key's map folds into the query's, and the output's into the value's.
        self.query, self.value = (nn.Linear(width, width, bias=False) for _ in range(2))
        nn.init.eye_(self.query.weight)
        self.value.weight.data.mul_(START_SCALE)

    def forward(self, own: Tensor, other: Tensor, valid: Tensor) -> Tensor:
        return self.value(self.weigh(own, other, valid) @ other)

    def weigh(self, own: Tensor, other: Tensor, valid: Tensor) -> Tensor:
        scores = self.query(own) @ other.mT / own.shape[-1] ** 0.5
        return self.mechanism(scores, valid[:, None].expand_as(scores))
