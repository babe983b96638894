"""Batches of small graphs with typed edges, and the GCN and GAT layers over them.

The layers are relational, with shared bases: W_r = Σ_b c_rb V_b. They equal PyTorch Geometric's
RGCNConv and RGATConv, but sum messages by dense products, which suits graphs of a few dozen nodes.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import leaky_relu

from ..shared.transfer import on_host, to_device

# Messages start small, or their sum would drown a node's own words.
START_SCALE = 0.2


class Edges(NamedTuple):
    """Nodes are numbered through the whole batch, padding included."""

    source: Tensor
    target: Tensor
    kind: Tensor  # 0 for a self-loop, 2r + 1 along relation r, and 2r + 2 against it


def list_edges(relations: Tensor, nodes: int) -> Edges:
    """[batch, relations, 3] of subject, relation and object, or -1 -> both ways, and self-loops."""
    device, relations = relations.device, on_host(relations)
    example, place = (relations[..., 0] >= 0).nonzero(as_tuple=True)
    subject, relation, other = relations[example, place].T
    subject, other = subject + example * nodes, other + example * nodes
    every = torch.arange(len(relations) * nodes)
    edges = Edges(
        source=torch.cat([every, subject, other]),
        target=torch.cat([every, other, subject]),
        kind=torch.cat([torch.zeros_like(every), 2 * relation + 1, 2 * relation + 2]),
    )
    return Edges(*(to_device(x, device) for x in edges))


class GCN(nn.Module):
    """x_i' = Σ W_r x_j, over the edges j -> i. Nodes are [batch, nodes, width]."""

    def __init__(self, width: int, relations: int, most_bases: int) -> None:
        super().__init__()
        kinds = 2 * relations + 1
        count = min(kinds, most_bases)
        self.bases = nn.Parameter(torch.randn(count, width, width) * START_SCALE / width**0.5)
        self.mixture = None  # with a basis for each kind, there is nothing to mix
        if count < kinds:
            self.mixture = nn.Parameter(torch.randn(kinds, count) / count**0.5)

    def forward(self, nodes: Tensor, edges: Edges) -> Tensor:
        (batch, count, width), bases = nodes.shape, len(self.bases)
        shares = self.weigh(nodes, edges).to(nodes.dtype)
        if self.mixture is None:
            basis = edges.kind
        else:
            basis = torch.arange(bases, device=nodes.device)[:, None]
            shares = shares * self.mixture.index_select(0, edges.kind).T.to(nodes.dtype)
        cells = (edges.target * bases + basis) * count + edges.source % count
        adjacency = nodes.new_zeros(batch * count * bases * count)
        adjacency = adjacency.index_add(0, cells.ravel(), shares.ravel())
        gathered = adjacency.view(batch, count * bases, count) @ nodes
        return gathered.view(batch, count, bases * width) @ self.bases.flatten(0, 1)

    def weigh(self, nodes: Tensor, edges: Edges) -> Tensor:
        return nodes.new_ones(len(edges.kind))


class GAT(GCN):
    """Each message is weighed by a softmax, over i's edges, of leaky(q·W_r x_i + k·W_r x_j)."""

    def __init__(self, width: int, relations: int, most_bases: int) -> None:
        super().__init__(width, relations, most_bases)
        self.query_and_key = nn.Parameter(torch.randn(width, 2) / width**0.5)

    def weigh(self, nodes: Tensor, edges: Edges) -> Tensor:
        every = nodes.flatten(0, 1)
        halves = torch.einsum("ni,bih->hnb", every, self.bases @ self.query_and_key).float()
        if self.mixture is None:
            mine, theirs = (
                half.ravel().index_select(0, ends * len(self.bases) + edges.kind)
                for half, ends in zip(halves, (edges.target, edges.source), strict=True)
            )
            scores = mine + theirs
        else:
            both = halves[0].index_select(0, edges.target) + halves[1].index_select(0, edges.source)
            scores = (both * self.mixture.index_select(0, edges.kind)).sum(-1)
        scores, empty = leaky_relu(scores, 0.2), scores.new_zeros(len(every))
        top = empty.scatter_reduce(0, edges.target, scores.detach(), "amax", include_self=False)
        weights = (scores - top[edges.target]).exp()
        return weights / empty.index_add(0, edges.target, weights).index_select(0, edges.target)
