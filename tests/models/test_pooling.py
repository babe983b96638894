import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.functional import cross_entropy, normalize
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode

import sdc
from sdc.models.pooling.aggregators import NetVLAD
from sdc.models.pooling.poolings import POOLINGS, region_weights
from sdc.tasks.studies.pooling.scoring import Similarity
from support import code_blocks

seeds = st.integers(0, 10_000)


def pooling(kind, seed=0):
    torch.manual_seed(seed)
    model = sdc.Pooling(kind, channels=6, classes=4, words=3).requires_grad_(False)
    for weights in model.parameters():
        weights.normal_()
    return model, torch.randn(2, 6, 3, 4)


def vlad(centres, sharpness):
    model = NetVLAD(centres.shape[1], len(centres))
    model.start(centres, sharpness)
    return model


def test_the_residuals_of_a_worked_example():
    features, centres = (
        torch.tensor([[[0.0, 0], [2, 0], [9, 1]]]),
        torch.tensor([[1.0, 1], [10, 0]]),
    )
    assert vlad(centres, 50).residuals(features, torch.ones(1, 3)).tolist() == [[[0, -2], [-1, 1]]]


@given(seeds)
def test_hard_assignment_is_classical_vlad(seed):
    random = np.random.default_rng(seed)
    features, centres, sums = (
        random.normal(size=(20, 5)),
        random.normal(size=(4, 5)),
        np.zeros((4, 5)),
    )
    for feature in features:
        word = np.linalg.norm(centres - feature, axis=1).argmin()
        sums[word] += feature - centres[word]
    model = NetVLAD(5, 4).double()
    model.start(torch.tensor(centres), 1e7)
    found = model(torch.tensor(features)[None], torch.ones(1, 20).double())
    assert_close(found[0], normalize(normalize(torch.tensor(sums)).ravel(), dim=0))


@given(seeds)
def test_the_matrix_form_is_the_direct_sum(seed):
    torch.manual_seed(seed)
    centres, features, weights = torch.randn(3, 5), torch.randn(2, 7, 5), torch.rand(2, 7)
    residuals = features[:, :, None] - centres
    shares = weights[..., None] * (-0.3 * residuals.square().sum(-1)).softmax(-1)
    assert_close(
        vlad(centres, 0.3).residuals(features, weights), (shares[..., None] * residuals).sum(1)
    )


def test_no_tensor_is_regions_by_words_by_channels():
    class Largest(TorchDispatchMode):
        size = 0

        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            result = function(*args, **(kwargs or {}))
            self.size = max(self.size, result.numel() if torch.is_tensor(result) else 0)
            return result

    model, features = vlad(torch.randn(20, 30), 0.1), torch.randn(1, 50, 30, requires_grad=True)
    with Largest() as largest:
        model(features, torch.rand(1, 50)).sum().backward()
    assert largest.size == 50 * 30


@pytest.mark.parametrize("kind", ["NetBoW", "NetVLAD"])
def test_with_flat_weights_an_attentional_variant_is_its_plain_one(kind):
    (attentional, features), (plain, _) = pooling(f"Att-{kind}"), pooling(kind)
    plain.load_state_dict(attentional.state_dict(), strict=False)
    assert_close(attentional(features, torch.full((2, 1, 12), 1 / 12)), plain(features))
    assert not torch.allclose(attentional(features).prediction, plain(features).prediction)


@pytest.mark.parametrize("kind", POOLINGS)
@given(seed=seeds)
def test_neither_the_order_of_regions_nor_its_own_attention_changes_the_answer(kind, seed):
    (model, features), order = pooling(kind, seed), torch.randperm(12)
    output, shuffled = model(features), model(features.flatten(2)[..., order, None])
    assert_close(shuffled.prediction, output.prediction, atol=1e-4, rtol=1e-4)
    assert_close(shuffled.attention, output.attention[..., order])
    assert_close(model(features, output.attention), output)
    assert_close(output.attention.sum(-1), torch.ones(2, 1))


@pytest.mark.parametrize("kind", [x for x in POOLINGS if x != "Attention"])
def test_a_region_of_zero_weight_can_hold_anything(kind):
    (model, features), weights = pooling(kind), torch.full((2, 1, 12), 1 / 11)
    weights[..., 0], changed = 0, features.clone()
    changed[:, :, 0, 0] = 1e6
    assert_close(model(changed, weights), model(features, weights))


def test_attention_alone_can_be_blocked_but_not_reweighed():
    model, features = pooling("Attention")
    maps, own = model.maps(model.encode(features[:1]))[0], model(features[:1]).attention[0, 0]
    is_open = torch.arange(12) != own.argmax()
    blocked = model(features[:1], (own * is_open)[None])
    assert_close(blocked.prediction[0], maps[is_open].mean(0))
    assert_close(blocked.attention[0], region_weights((maps * is_open[:, None])[None]))
    with pytest.raises(ValueError, match="Places can be blocked, but not reweighed"):
        model(features[:1], torch.ones(1, 12))


def test_a_word_with_no_features_gives_no_nan():
    model = vlad(torch.tensor([[0.0, 0], [1000, 1000]]), 10)
    descriptor = model(torch.randn(1, 5, 2), torch.ones(1, 5))
    descriptor.sum().backward()
    assert descriptor[0, 2:].tolist() == [0, 0]
    assert all(x.grad.isfinite().all() for x in model.parameters())


def test_the_weights_are_the_largest_positive_map_or_flat():
    maps = torch.tensor([[[3.0, 1], [-2, 1], [-1, -1]], [[-1, 0], [-2, -1], [0, 0]]])
    assert_close(region_weights(maps), torch.tensor([[0.75, 0.25, 0], [1 / 3] * 3]))


def test_the_joint_loss():
    (model, features), label = pooling("Att-NetVLAD"), torch.tensor([1, 3])
    scores = model.maps(model.encode(features)).mean(1)
    expected = cross_entropy(model(features).prediction, label) + 0.4 * cross_entropy(scores, label)
    assert_close(model.loss(features, label).mean(), expected)


def test_the_start_finds_the_clusters_and_favours_the_nearest_a_hundredfold():
    model, samples = (
        sdc.Pooling("NetVLAD", 1, 2, words=2),
        torch.tensor([[0.0], [4.0]]).repeat(9, 1),
    )
    model.start(samples)
    assert sorted(model.aggregator.centres.ravel().tolist()) == pytest.approx([0, 4])
    assert model.aggregator.scores(samples[0]).softmax(-1).max().item() == pytest.approx(100 / 101)


def test_similarity_is_the_mean_over_pairs():
    units, labels = normalize(torch.randn(9, 4)), torch.tensor([0, 0, 0, 1, 1, 2, 2, 2, 2])
    similarity, cosines, alike = Similarity(4, 4), units @ units.T, labels[:, None] == labels
    for part in (slice(4), slice(4, 9)):
        similarity.add(units[part], labels[part])
    expected = cosines[alike & ~torch.eye(9).bool()].mean().item(), cosines[~alike].mean().item()
    assert similarity.means() == pytest.approx(expected, abs=1e-6)


def test_the_manuals_example():
    exec(code_blocks("pooling.md", "python")[0], names := {})
    assert (names["logits"].shape, names["attention"].shape) == ((8, 200), (8, 1, 49))
