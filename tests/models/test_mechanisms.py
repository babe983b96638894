import entmax
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from sdc.models.shared.mechanisms import (
    entmax15,
    entropy,
    softmax,
    sparsemax,
    spherical_softmax,
    uniform,
)

every_mechanism = pytest.mark.parametrize(
    "mechanism", [softmax, sparsemax, entmax15, spherical_softmax]
)
any_scores = st.lists(
    st.floats(width=32, allow_nan=False, allow_infinity=False), min_size=1, max_size=12
)


def scores_and_padding(seed=0):
    random = torch.Generator().manual_seed(seed)
    valid = torch.rand(8, 6, generator=random) < 0.7
    valid[:, 2] = True
    return torch.randn(8, 6, generator=random, dtype=torch.float64), valid


@pytest.mark.parametrize(
    ("mechanism", "scores", "expected"),
    [
        (sparsemax, [1, 0.5, -1], [0.75, 0.25, 0]),
        (spherical_softmax, [1.0, -2, 2], [1 / 9, 4 / 9, 4 / 9]),
        (spherical_softmax, [0.0, 0, 0, 0], [0.25] * 4),
        (spherical_softmax, [1e-30, 2e-30], [0.2, 0.8]),
        (entmax15, [1.6, 1.2, -1], [0.64, 0.36, 0]),  # τ = 0
        (uniform, [1.0, -2, 2, 9], [0.25] * 4),
        (softmax, [0, 1.0986123], [0.25, 0.75]),
    ],
)
def test_values_worked_by_hand(mechanism, scores, expected):
    assert_close(mechanism(torch.tensor(scores)), torch.tensor(expected))


@pytest.mark.parametrize("mechanism", [sparsemax, entmax15])
@pytest.mark.parametrize("scale", [0.01, 1, 5])
def test_it_matches_the_entmax_package(mechanism, scale):
    scores = scale * torch.randn(50, 200, generator=torch.Generator().manual_seed(0))
    scores[0] = scores[0].round()  # ties
    assert_close(mechanism(scores), getattr(entmax, mechanism.__name__)(scores, dim=-1))


@every_mechanism
@given(scores=any_scores)
def test_any_finite_scores_give_a_distribution(mechanism, scores):
    attention = mechanism(torch.tensor(scores))
    assert (attention >= 0).all()
    assert attention.sum().item() == pytest.approx(1, abs=1e-5)


@every_mechanism
@pytest.mark.parametrize("scores", [[3e38, -3e38, 0], [1e4, 1e4, -1e4], [0.0, 0, 0]])
def test_gradients_stay_finite_on_extreme_scores(mechanism, scores):
    scores = torch.tensor(scores, requires_grad=True)
    attention = mechanism(scores)
    (attention @ torch.arange(3.0) + entropy(attention)).backward()
    assert scores.grad.isfinite().all()


@every_mechanism
def test_padding_is_the_same_as_removing(mechanism):
    scores, valid = scores_and_padding()
    attention = mechanism(scores.masked_fill(~valid, torch.nan), valid)
    assert (attention[~valid] == 0).all()
    for row, real, weights in zip(scores, valid, attention, strict=True):
        assert_close(weights[real], mechanism(row[real]))


@every_mechanism
def test_a_row_of_padding_gets_nothing(mechanism):
    assert mechanism(torch.ones(1, 3), torch.zeros(1, 3, dtype=torch.bool)).tolist() == [[0, 0, 0]]


@every_mechanism
def test_gradcheck(mechanism):
    scores, valid = scores_and_padding()
    assert torch.autograd.gradcheck(lambda z: mechanism(z, valid), scores.requires_grad_())


@every_mechanism
def test_half_precision_is_raised(mechanism):
    scores = scores_and_padding()[0].bfloat16()
    assert_close(mechanism(scores), mechanism(scores.float()))


@every_mechanism
def test_nan_is_not_hidden(mechanism):
    assert mechanism(torch.tensor([1, torch.nan])).isnan().any()


def test_entropy_is_in_nats():
    assert entropy(torch.tensor([0.5, 0.5, 0])).item() == pytest.approx(0.693147, abs=1e-6)
