import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.functional import conv2d, scaled_dot_product_attention
from torch.testing import assert_close

from sdc.models.capsules.agreement import Routing, SelfAttention, reweigh, squash
from sdc.models.capsules.fourier import StridedConvolution
from sdc.models.capsules.networks import Architecture, CapsuleNetwork, PlainNetwork, margin_loss

SMALL = Architecture(picture=(21, 24, 3), classes=4, channels=4, types=2)


def route_by_the_paper(votes, passes):
    """votes: [capsules, classes, 16]."""
    logits = torch.zeros(votes.shape[:2])
    for _ in range(passes):
        couplings = logits.softmax(1)
        sums = (couplings[..., None] * votes).sum(0)
        squares = sums.square().sum(-1, keepdim=True)
        capsules = squares / (1 + squares) * sums / squares.sqrt()
        logits = logits + (votes * capsules).sum(-1)
    return capsules, couplings.T


@given(st.integers(9, 24), st.integers(9, 24), st.sampled_from([1, 32, 70]))
def test_the_fourier_convolution_is_the_direct_one(height, width, channels):
    torch.manual_seed(0)
    layer, maps = StridedConvolution(channels, 3), torch.randn(2, channels, height, width)
    leaves = [maps.requires_grad_(), *layer.parameters()]
    ours, direct = layer.by_fourier(maps), conv2d(*leaves, stride=2)
    assert_close(ours, direct, atol=1e-4, rtol=0)
    pull = torch.randn_like(direct)
    assert_close(*(torch.autograd.grad(x, leaves, pull) for x in (ours, direct)), atol=1e-3, rtol=0)


def test_squash():
    assert squash(torch.tensor([3.0, 4])).tolist() == pytest.approx([0.576923, 0.769231], abs=1e-6)
    zero = torch.zeros(2, requires_grad=True)
    squash(zero).sum().backward()
    assert squash(zero).tolist() == zero.grad.tolist() == [0, 0]


def test_the_margin_loss():
    assert margin_loss(torch.tensor([[0.8, 0.3]]), torch.tensor([0])).item() == pytest.approx(0.03)


@given(st.integers(0, 10_000), st.integers(1, 4))
def test_routing_is_the_papers_for_each_example_alone(seed, passes):
    torch.manual_seed(seed)
    routing, primary = Routing(5, 2, 3, passes), squash(torch.randn(4, 10, 8))
    capsules, couplings = routing.route(primary)
    assert_close(couplings.sum(1), torch.ones(4, 10))
    for example in range(4):
        votes = torch.einsum("jdci,ic->ijd", routing.weights, primary[example])
        assert_close((capsules[example], couplings[example]), route_by_the_paper(votes, passes))


def test_votes_that_agree_gain_coupling_and_an_opposed_one_loses_it():
    routing = Routing(3, 1, 2).requires_grad_(False)
    routing.weights.zero_()[0, 0, 0] = torch.tensor([2.0, 2, -2])
    _, [[agreeing, also, opposed], _] = (x[0] for x in routing.route(torch.eye(8)[[0, 0, 0]][None]))
    assert opposed < 0.5 < agreeing == also


def test_routings_attention_and_its_override():
    torch.manual_seed(0)
    routing, primary = Routing(5, 2, 3), squash(torch.randn(1, 5, 2, 8))
    votes = torch.einsum("jdci,ic->ijd", routing.weights, primary.view(10, 8))
    capsules, couplings = route_by_the_paper(votes, 3)
    by_place = couplings[capsules.norm(dim=-1).argmax()].view(5, 2).sum(1)
    own = routing(primary)
    assert_close(own.attention[0], by_place / by_place.sum())
    edit = torch.tensor([0.5, 0, 0.1, 0.4, 0])
    applied = couplings * (edit / own.attention[0]).repeat_interleave(2)
    edited = routing.edit(own, edit[None])
    assert_close(edited.capsules[0], squash(torch.einsum("ji,ijd->jd", applied, votes)))
    assert_close(edited.attention[0], edit)
    assert not torch.allclose(routing.edit(own, torch.full((1, 5), 0.2)).capsules, own.capsules)


def test_each_head_attends_within_its_type():
    attention, primary = SelfAttention((3, 4), 3, 5).requires_grad_(False), torch.randn(2, 12, 3, 8)
    attention.maps.normal_(), attention.biases.normal_()
    own = attention(primary)
    for kind in range(3):
        parts = [
            primary[:, :, kind] @ attention.maps[n, kind] + attention.biases[n, kind]
            for n in range(3)
        ]
        expected = scaled_dot_product_attention(*parts)
        assert_close((own.weights @ own.values)[:, kind], expected, atol=1e-4, rtol=1e-4)
    assert_close(own.capsules, attention.capsules(primary), atol=1e-4, rtol=1e-4)


@given(st.integers(0, 10_000), st.sampled_from([0.1, 3, 10]))
def test_reweighing_gives_each_place_its_share_and_keeps_each_rows_preferences(seed, sharpness):
    torch.manual_seed(seed)
    rows = (sharpness * torch.randn(2, 24, 8)).softmax(-1)
    shares = torch.randn(2, 8).masked_fill(torch.arange(8) < 3, -torch.inf).softmax(-1)
    edited = reweigh(rows, shares)
    assert_close(edited.sum(-1), torch.ones(2, 24))
    assert_close(edited.mean(1), shares, atol=2e-4, rtol=0)
    factors = (edited / rows.clamp(min=1e-30))[..., 3:].log()  # a row's, plus a column's
    centred = factors - factors[:, :1] - factors[..., :1] + factors[:, :1, :1]
    assert centred[edited[..., 3:] > 1e-30].abs().max() < 1e-3
    assert_close(reweigh(rows[:1], shares[:1]), edited[:1], atol=1e-4, rtol=0)


def test_the_published_sizes():
    with torch.device("meta"):
        models = [CapsuleNetwork(Architecture(), x) for x in (3, None)] + [
            PlainNetwork(Architecture())
        ]
    routed, attending, plain = (sum(x.numel() for x in model.parameters()) for model in models)
    assert (routed, attending) == (8_215_568, 6_697_242)
    assert attending < plain < routed


@pytest.mark.parametrize("passes", [3, 1, None])
def test_an_example_is_answered_alone_and_redrawn_from_its_predicted_class(passes):
    torch.manual_seed(0)
    model, pictures = CapsuleNetwork(SMALL, passes), torch.rand(5, 21, 24, 3)
    output = model(pictures)
    assert_close([x[2:3] for x in output], [*model(pictures[2:3])])
    assert_close(output.attention.sum(-1), torch.ones(5, 1))
    predicted = output.prediction.argmax(-1)
    error = (model.reconstruct(pictures) - pictures).square().sum((1, 2, 3))
    expected = margin_loss(output.prediction.exp(), predicted) + 0.0005 * error
    assert_close(model.loss(pictures, predicted), expected)
