import math

import pytest
import torch
from torch import nn
from torch.nn.functional import cross_entropy
from torch.testing import assert_close

from sdc.models.mosaic import focus_classify
from sdc.models.mosaic.focus_classify import Architecture, Mosaics
from sdc.models.mosaic.losses import contrast_loss, entropy_loss, hard_loss, soft_loss, warm_loss
from sdc.models.mosaic.networks import Layers
from sdc.tasks.studies.mosaic.training.methods import METHODS

POINTS, IMAGES = (2,), (3, 9, 6)


def make(method, layer, shape=POINTS, seed=0, bias=True):
    torch.manual_seed(0)
    architecture = Architecture(
        segment_shape=shape,
        classes=3,
        focus=Layers(channels=(4,), widths=(16, 16), bias=bias),
        classifier=Layers(channels=(4,), widths=(7,), bias=bias),
        layer=layer,
    )
    return METHODS[method].build(architecture, seed).eval(), torch.randn(6, 5, *shape)


@pytest.fixture(
    params=["SM", "SpMax", "SSM", "HA", "Ent15", "LVML", "Gated", "Uniform"]
)  # the models
def method(request):
    return request.param


@pytest.fixture(
    params=[*((n, POINTS) for n in range(3)), *((n, IMAGES) for n in range(4))], ids=str
)
def model_and_segments(request, method):
    return make(method, *request.param)


def test_permuting_segments_permutes_attention_and_keeps_the_prediction(model_and_segments):
    model, segments = model_and_segments
    order = torch.tensor([3, 0, 4, 1, 2])
    before, after = model(Mosaics(segments)), model(Mosaics(segments[:, order]))
    assert before.attention.shape == before.valid.shape == (6, 1, 5)
    assert_close(after.attention, before.attention[..., order])
    assert_close(after.prediction, before.prediction)


def test_its_own_attention_changes_nothing_and_another_does(model_and_segments):
    model, segments = model_and_segments
    own = model(Mosaics(segments))
    assert torch.equal(model(Mosaics(segments), own.attention).prediction, own.prediction)
    on_third = torch.eye(5)[2].expand(6, 1, 5)
    alone = model(Mosaics(segments[:, 2:3]))
    assert_close(model(Mosaics(segments), on_third).prediction, alone.prediction)


def test_padding_changes_nothing(model_and_segments):
    model, segments = model_and_segments
    padded = model(Mosaics(segments, valid=(torch.arange(5) < 3).expand(6, 5)))
    assert (padded.attention[..., 3:] == 0).all()
    assert_close(padded.prediction, model(Mosaics(segments[:, :3])).prediction)


def test_sharing_and_chunking_segments_is_exact(model_and_segments, monkeypatch):
    model, segments = model_and_segments
    pool, layout = segments[0], torch.randint(5, (7, 4))
    written_out = model(Mosaics(pool[layout]))
    monkeypatch.setattr(focus_classify, "VALUES_PER_CHUNK", 4)
    assert_close(model(Mosaics(pool, layout)).prediction, written_out.prediction)


def test_the_papers_equations_written_out():
    model, x = make("SM", layer=2, bias=False)
    w1, w2, w3, v1, v2 = (parameter.T for parameter in model.parameters())
    second = (x @ w1).relu() @ w2
    attention = (second.relu() @ w3).softmax(1)
    logits = ((attention * second.tanh()).sum(1) @ v1).relu() @ v2
    assert_close(model(Mosaics(x)).prediction, logits)

    label = torch.arange(6) % 3
    plain = -logits.log_softmax(-1)[range(6), label]
    assert_close(soft_loss(model, Mosaics(x), label), plain)
    penalty = torch.distributions.Categorical(attention[..., 0]).entropy()
    assert_close(entropy_loss(model, Mosaics(x), label, 0.3), plain + 0.3 * penalty)
    alone = [(second[:, j].tanh() @ v1).relu() @ v2 for j in range(5)]
    each = torch.stack([cross_entropy(z, label, reduction="none") for z in alone], dim=1)
    assert_close(hard_loss(model, Mosaics(x), label), (attention[..., 0] * each).sum(1))


def test_hard_attention_predicts_from_the_top_segment_and_reports_soft_weights():
    model, segments = make("HA", layer=0)
    output = model(Mosaics(segments))
    top = output.attention[:, 0].argmax(-1)
    assert_close(output.prediction, model.classifier(segments[range(6), top]))
    assert (output.attention > 0).all()


def test_hard_attention_breaks_ties_evenly_from_its_seed():
    tied = torch.tensor([0.3, 0.1, 0.3, 0.3]).expand(3000, 1, 4)
    first, again, other = (make("HA", 0, seed=s)[0].averaging_weights(tied) for s in (0, 0, 1))
    assert_close(first.mean(0)[0], torch.tensor([1 / 3, 0, 1 / 3, 1 / 3]), atol=0.03, rtol=0)
    assert torch.equal(first, again)
    assert not torch.equal(first, other)


def test_without_biases_no_layer_has_one():
    model, _ = make("SM", layer=1, shape=IMAGES, bias=False)
    assert any(isinstance(module, nn.Conv2d) for module in model.modules())
    assert not [name for name, _ in model.named_parameters() if "bias" in name]


def test_the_mixture_and_its_likelihood_written_out():
    (model, x), label = make("LVML", layer=0), torch.arange(6) % 3
    attention = model.focus(x.flatten(0, 1)).view(6, 5).softmax(1)
    each = model.classifier(x.flatten(0, 1)).view(6, 5, 3).softmax(-1)
    mixture = torch.einsum("bs,bsc->bc", attention, each)
    assert_close(model(Mosaics(x)).prediction.exp(), mixture)
    assert_close(soft_loss(model, Mosaics(x), label), -mixture[range(6), label].log())


def test_the_warm_loss_written_out_and_its_target_teaches_f_alone():
    (model, x), label = make("Warm", layer=0), torch.arange(6) % 3
    log_attention = model.focus(x.flatten(0, 1)).view(6, 5).log_softmax(1)
    s = model.classifier(x.flatten(0, 1)).view(6, 5, 3).softmax(-1)[range(6), :, label]
    alone, target = -s.log().mean(1), s**4 / (s**4).sum(1, keepdim=True)
    loss = warm_loss(model, Mosaics(x), label)
    assert_close(loss, alone - (target * log_attention).sum(1))
    weights = list(model.classifier.parameters())
    assert_close(*(torch.autograd.grad(each.sum(), weights) for each in (loss, alone)))

    padded = Mosaics(x, valid=(torch.arange(5) < 3).expand(6, 5))
    assert_close(warm_loss(model, padded, label), warm_loss(model, Mosaics(x[:, :3]), label))


def test_gated_attention_written_out():
    model, x = make("Gated", layer=0, bias=False)
    w1, w2, v, u, w = (parameter.T for parameter in model.focus.parameters())
    h = ((x @ w1).relu() @ w2).relu()
    assert_close(
        model(Mosaics(x)).attention.mT, (((h @ v).tanh() * (h @ u).sigmoid()) @ w).softmax(1)
    )


def test_hybrid_trains_softly_at_first_and_predicts_as_hard_attention():
    (hybrid, x), label = make("Hybrid", layer=1), torch.arange(6) % 3
    assert_close(hybrid(Mosaics(x)).prediction, make("HA", 1)[0](Mosaics(x)).prediction)
    first = METHODS["Hybrid"].loss(0, {})(hybrid.train(), Mosaics(x), label)
    assert_close(first, soft_loss(make("SM", 1)[0], Mosaics(x), label))


def test_the_oracle_attends_to_the_evidence_unless_overridden():
    (model, x), on_third = make("Oracle", layer=0), torch.eye(5)[2].expand(6, 5)
    output = model(Mosaics(x, evidence=on_third))
    assert_close(output.prediction, model.classifier(x[:, 2]))
    flat = model(Mosaics(x, evidence=on_third), torch.full((6, 1, 5), 0.2))
    assert_close(flat.prediction, model.classifier(x.mean(1)))


@pytest.mark.parametrize("labels", [[0, 1, 2, 0, 1, 2], [0, 0, 0, 0, 0, 1], [2] * 6])
def test_the_contrast_loss_equals_its_formula_written_as_loops(labels):
    (model, x), label = make("Contrast", layer=0), torch.tensor(labels)
    z = model.focus(x.flatten(0, 1)).view(6, 5)
    p = model.classifier(x.flatten(0, 1)).softmax(-1).view(6, 5, 3)
    soft, expected = soft_loss(model, Mosaics(x), label), []
    for n, y in enumerate(labels):
        held = [sum(z[m, j].exp() * p[m, j, y] for j in range(5)) for m in range(6)]
        others = [held[m] for m in range(6) if labels[m] != y]
        odds = math.exp(1.5) * sum(others) / max(1, len(others)) / held[n]
        joint = z[n].softmax(0) * p[n, :, y]
        expected.append(odds.log1p() + 0.5 * soft[n] - 0.3 * joint @ joint.log() / joint.sum())
    found = contrast_loss(model, Mosaics(x), label)
    assert_close(found, torch.stack(expected))
    found.sum().backward()
    assert all(x.grad.isfinite().all() for x in model.parameters())
