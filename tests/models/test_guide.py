"""The map of any classifier, its edits, and the losses that masks add."""

import math

import pytest
import timm
import torch
from torch import nn
from torch.testing import assert_close

from sdc.models.guide import losses
from sdc.models.guide.anatomy import NoGrid
from sdc.models.guide.classifier import Classifier

SWIN = {"img_size": 64, "embed_dim": 8, "depths": (1, 1), "num_heads": (1, 2), "window_size": 8}
NETWORKS = {  # each one's arguments, the side of its grid, and the queries that its answer reads
    "test_vit": ({"img_size": 64}, 4, 1),
    "test_vit2": ({"img_size": 64, "init_values": 1.0}, 4, 16),  # it pools, and has a register
    "test_vit3": ({"img_size": 64}, 4, 1),  # it pools by attention
    "swin_tiny_patch4_window7_224": (SWIN, 8, 64),
    "test_resnet": ({}, 2, 0),
}


def wrap(network, size=64):
    return Classifier(network, size, [0.5] * 3, [0.25] * 3)


def create(name):
    torch.manual_seed(0)
    return wrap(timm.create_model(name, num_classes=3, **NETWORKS[name][0]))


def pictures(count=2, size=64):
    return 255 * torch.rand(count, 3, size, size, generator=torch.Generator().manual_seed(1))


@pytest.mark.parametrize("name", NETWORKS)
@torch.no_grad()
def test_the_wrapped_network_answers_as_the_bare_one_until_it_is_edited(name):
    model, pixels = create(name), pictures()
    assert (model.anatomy.side, len(model.anatomy.rows)) == NETWORKS[name][1:]
    own = model(pixels)
    assert_close(own.prediction, model.network((pixels / 255 - 0.5) / 0.25))
    assert_close(own.attention.sum(-1), torch.ones(2, 1))
    assert_close(model(pixels, own.attention).prediction, own.prediction)
    assert not torch.equal(model(pixels, torch.eye(model.cells)[:2]).prediction, own.prediction)
    assert_close(model.logits(pixels), own.prediction)  # the replay has left nothing behind


@torch.no_grad()
def test_a_vits_map_and_its_edit_are_those_worked_out_from_its_last_block():
    model, pixels = create("test_vit"), pictures(1)
    block, seen = model.network.blocks[-1].attn, {}
    block.qkv.register_forward_hook(lambda _, __, output: seen.update(qkv=output))
    block.proj.register_forward_pre_hook(lambda _, inputs: seen.update(mixed=inputs[0]))
    own = model(pixels).attention[0, 0]
    query, key, value = seen["qkv"][0].view(17, 3, block.num_heads, -1).permute(1, 2, 0, 3)
    weights = (query[:, :1] @ key.mT * block.scale).softmax(-1)[:, 0]
    assert_close(model.maps(pixels)[0], weights[:, 1:])
    assert_close(own, weights[:, 1:].sum(0) / weights[:, 1:].sum())
    model(pixels, torch.eye(16)[5])
    edited = weights[:, :1] * value[:, 0] + weights[:, 6:7] / own[5] * value[:, 6]
    assert_close(seen["mixed"][0, 0], edited.flatten())


@torch.no_grad()
def test_a_cnns_map_is_each_cells_share_of_the_norms():
    model = Classifier(pooling_network(), 4, [0] * 3, [1 / 255] * 3)
    pixels = torch.zeros(1, 3, 4, 4)
    pixels[0, 0, :2, :2], pixels[0, 1, 2:, 2:] = 3, 1
    own = model(pixels)
    assert own.attention.flatten().tolist() == pytest.approx([0.75, 0, 0, 0.25])
    assert own.prediction.flatten().tolist() == pytest.approx([0.75, 0.25, 0])
    moved = model(pixels, torch.tensor([0.0, 0, 0, 1]))
    assert moved.prediction.flatten().tolist() == pytest.approx([0, 1, 0])


def pooling_network():
    """Its logits are the picture's mean colour, by way of 2×2 cells."""
    return nn.Sequential(nn.AvgPool2d(2), nn.AdaptiveAvgPool2d(1), nn.Flatten())


def test_a_network_with_no_grid_is_refused():
    with pytest.raises(NoGrid):
        wrap(nn.Sequential(nn.Flatten(), nn.Linear(48, 2)), 4)


def test_the_losses_on_a_case_worked_by_hand():
    model = Classifier(pooling_network(), 4, [0] * 3, [1 / 255] * 3)
    pixels, mask, label = torch.zeros(1, 3, 4, 4), torch.zeros(1, 1, 4, 4), torch.tensor([0])
    pixels[0, 0, :2, :2], pixels[0, 1, 2:, 2:], mask[..., :2, :2] = 3, 1, 1
    attention = losses.attention_loss(model, pixels, mask)
    assert attention.item() == pytest.approx(-math.log(0.75), abs=1e-4)
    # Every pixel has the same gradient, and the mask has a quarter of them.
    gradient = losses.gradient_loss(model, pixels, mask, label)
    assert gradient.item() == pytest.approx(math.log(4), abs=1e-4)
    red, grey = torch.zeros(1, 3, 4, 4), torch.ones(1, 3, 4, 4)
    red[:, 0] = math.log(2)  # the answer is then a half, a quarter and a quarter
    assert losses.swap_loss(model, red, label, grey).item() == pytest.approx(math.log(2))
    divergence = (math.log(2 / 3) + 2 * math.log(4 / 3)) / 3
    assert losses.swap_loss(model, red, label, red).item() == pytest.approx(
        math.log(2) + divergence
    )


@pytest.mark.parametrize("name", ["test_vit", "test_resnet"])
@pytest.mark.parametrize("kind", ["attention", "gradient"])
def test_descent_on_a_loss_moves_the_network_onto_the_mask(name, kind):
    model, pixels, mask = create(name), pictures(), torch.zeros(2, 1, 64, 64)
    mask[..., :32, :32], pixels[..., :32, :32] = 1, pixels[..., :32, :32] / 4
    labels = [torch.tensor([0, 1])] if kind == "gradient" else []
    optimiser, seen = torch.optim.Adam(model.parameters(), 1e-3), []
    for _ in range(8):
        optimiser.zero_grad()
        loss = getattr(losses, f"{kind}_loss")(model, pixels, mask, *labels).mean()
        loss.backward()
        optimiser.step()
        seen.append(loss.item())
    assert seen[-1] < 0.8 * seen[0]


def test_a_background_keeps_nothing_of_its_object_or_its_rim():
    pixels, mask = torch.full((1, 3, 50, 50), 10.0), torch.zeros(1, 1, 50, 50)
    pixels[..., 18:32, 18:32], mask[..., 20:30, 20:30] = 200, 1
    assert losses.background_of(pixels, mask).unique().tolist() == [10]
