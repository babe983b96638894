import itertools

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.functional import pad
from torch.testing import assert_close

from sdc.models.vqa.answerer import Answerer, Architecture, Graphs
from sdc.models.vqa.graphs import GAT, GCN, list_edges

HEADS = ("fusion", "aligned", "bidirectional")
MODELS = [*itertools.product((GCN, GAT), HEADS)]
ARCHITECTURE = Architecture(vocabulary=12, relations=3, answers=20, width=16, bases=5)


def relations(nodes, kinds, count):
    return torch.stack([torch.randint(x, (1, count)) for x in (nodes, kinds, nodes)], -1)


def example(tokens=5, objects=4):
    return Graphs(
        tokens=torch.randint(3, 12, (1, tokens)),
        arcs=relations(tokens, 1, tokens),
        objects=torch.randint(3, 12, (1, objects, 2)),
        boxes=torch.rand(1, objects, 4),
        relations=relations(objects, 3, 2 * objects),
    )


@pytest.mark.parametrize("bases", [3, 7])
@pytest.mark.parametrize("kind", [GCN, GAT])
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_the_layers_equal_pytorch_geometrics(kind, bases):
    from torch_geometric.nn import RGATConv, RGCNConv

    torch.manual_seed(bases)
    ours, nodes = kind(8, 3, bases).requires_grad_(False), torch.randn(2, 6, 8)
    ours.bases.normal_()
    edges = list_edges(torch.cat([relations(6, 3, 9), relations(6, 3, 9)]), 6)
    mixture = torch.eye(7) if ours.mixture is None else ours.mixture
    if kind is GCN:
        theirs = RGCNConv(8, 8, 7, bases, aggr="add", root_weight=False, bias=False)
        theirs.weight.data, theirs.comp.data = ours.bases, mixture
    else:
        theirs = RGATConv(8, 8, 7, bases, bias=False)
        theirs.basis.data, theirs.att.data = ours.bases, mixture
        theirs.q.data, theirs.k.data = ours.query_and_key.split(1, 1)
    expected = theirs(nodes.flatten(0, 1), torch.stack(edges[:2]), edges.kind)
    assert_close(ours(nodes, edges).flatten(0, 1), expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(("layer", "head"), MODELS)
@given(seed=st.integers(0, 10_000))
def test_permuting_the_objects_permutes_the_attention_and_keeps_the_answer(layer, head, seed):
    torch.manual_seed(seed)
    model, graphs, order = Answerer(ARCHITECTURE, layer, head), example(), torch.randperm(4)
    triples = graphs.relations.clone()
    triples[..., ::2] = order.argsort()[triples[..., ::2]]
    moved = graphs._replace(
        objects=graphs.objects[:, order], boxes=graphs.boxes[:, order], relations=triples
    )
    output = model(graphs)
    assert_close(model(moved)[:2], (output.prediction, output.attention[..., order]))
    assert_close(model(graphs, output.attention), output)


@pytest.mark.parametrize(("layer", "head"), MODELS)
def test_an_example_is_answered_alike_beside_larger_graphs(layer, head):
    model, small, large = Answerer(ARCHITECTURE, layer, head), example(), example(9, 7)
    both = [
        torch.cat([pad(x, [0, 0] * (x.ndim - 2) + [0, y.shape[1] - x.shape[1]], value=fill), y])
        for x, y, fill in zip(small, large, (0, -1, 0, 0, -1), strict=True)
    ]
    alone, beside = model(small), model(Graphs(*both))
    assert_close(beside.prediction[:1], alone.prediction)
    assert_close(beside.attention[:1], pad(alone.attention, (0, 3)))
    assert beside.valid.sum(-1).tolist() == [[4], [7]]


@pytest.mark.parametrize("layer", [GCN, GAT])
def test_reversing_a_relation_changes_the_encoding(layer):
    model, graphs = Answerer(ARCHITECTURE, layer, "fusion"), example()
    one, other = (graphs._replace(relations=torch.tensor([[x]])) for x in ([0, 1, 2], [2, 1, 0]))
    assert (model.encode(one).objects - model.encode(other).objects).abs().max() > 0.01


def test_each_control_is_blind_to_the_other_graph():
    one, other = example(), example()
    mixed = one._replace(tokens=other.tokens, arcs=other.arcs)
    for head, alike in (("question-only", other), ("scene-only", one)):
        model = Answerer(ARCHITECTURE, GCN, head)
        assert torch.equal(model(mixed).prediction, model(alike).prediction)
        assert not torch.equal(model(one).prediction, model(other).prediction)


def test_the_heads_are_of_one_size():
    sizes = [sum(x.numel() for x in Answerer(ARCHITECTURE, GCN, h).parameters()) for h in HEADS]
    assert max(sizes) / min(sizes) < 1.01
