from dataclasses import replace
from types import SimpleNamespace

import pytest
import torch
from captum.attr import LayerGradCam
from hypothesis import given
from hypothesis import strategies as st
from timm.models.swin_transformer import window_partition
from torch import nn
from torch.nn import functional

from sdc.models.shared.probe import EVERY_ROW, Probe
from sdc.tasks.audit.edits import Editor
from sdc.tasks.audit.layout import Layout
from sdc.tasks.audit.methods import BUILT_IN, MapCall, Need
from sdc.tasks.audit.pictures import PictureBatch, blank_cells, examine, outputs_of
from sdc.tasks.audit.target import Target
from sdc.tasks.audit.trace import trace_attention
from vision_models import FAMILIES, first_order_and_exact, in_timm, tiny

# The tokens that are no patches come first, and the model reads so many of them.
SPECIAL = {"DeiT": (2, 2), "registers": (5, 1), "mean": (1, 0)}
CLASSES = torch.tensor([1, 3])


ATTENTION = ("last", "rollout", "value-norm", "grad-rollout")


def layout_of(model, pixels):
    return examine(model, PictureBatch.of(pixels, target=Target(CLASSES[:, None])))[0]


def read(model, layout, pixels, names=(), classes=CLASSES):
    """With each map on its grid."""
    batch, maps = PictureBatch.of(pixels, layout, Target(classes[:, None])), {}
    for name in names:
        calls = [MapCall(model, batch.take([x])) for x in range(len(pixels))]
        rows = [x.to_segments(name, BUILT_IN[name].function(x)) for x in calls]
        maps[name] = torch.cat(rows).unflatten(-1, layout.grid)
    found = trace_attention(batch.bind(model), replace(batch, target=None))
    heads = found.heads.unflatten(-1, layout.grid)
    return SimpleNamespace(output=found.output[:, 0], maps=maps, heads=heads)


def eager(model, pixels, edit=None):
    """The library's own [examples, heads, queries, keys] for each layer, and its output."""
    module, weights = model.module, []
    if hasattr(module, "config"):
        module.set_attn_implementation("eager")
        return module(pixels, output_attentions=True).attentions, outputs_of(model, pixels)
    if not hasattr(module, "pretrained_cfg"):
        output = outputs_of(model, pixels)
        return module.weights, output

    def note(_, __, given):
        weights.append(given)
        return edit and edit(len(weights) - 1, given)

    for attention in (x for x in module.modules() if hasattr(x, "attn_drop")):
        attention.fused_attn = False
        attention.attn_drop.register_forward_hook(note)
    return weights, outputs_of(model, pixels)


@pytest.mark.parametrize("family", FAMILIES)
def test_rows_are_the_librarys_own_and_the_output_is_unchanged(family):
    model, pixels = tiny(family)
    layout, lacking = examine(model, PictureBatch.of(pixels))
    assert not lacking
    assert (model.task == "encode-image") == family.endswith(("DINOv2", "registers", "CLIP"))
    seen = []
    with Probe(lambda _, call: seen.append(call.weights(EVERY_ROW))):
        outputs_of(model, pixels)
    reading = read(model, layout, pixels)
    torch.testing.assert_close(reading.output, outputs_of(model, pixels), atol=1e-5, rtol=0)
    weights, _ = eager(model, pixels)
    last_of_stages = seen[1::2] if len(weights) < len(seen) else seen
    torch.testing.assert_close(last_of_stages, [*weights], atol=1e-5, rtol=0)
    if "Swin" in family:
        return
    weights = torch.cat([*weights], 1)
    special, leading = SPECIAL.get(family.split()[-1], (1, 1))
    rows = weights[:, :, slice(leading) if leading else slice(special, None)].mean(2)
    expected = rows[..., special:].unflatten(-1, (4, -1))
    if family == "own":
        expected = weights[:, :, -1, :-1].unflatten(-1, (6, 4)).mT
    torch.testing.assert_close(reading.heads, expected, atol=1e-5, rtol=0)


def test_shifted_windows_are_undone():
    model, pixels = tiny("timm Swin")
    layout = layout_of(model, pixels)
    reading = read(model, layout, pixels, ("rollout",))
    flow, heads = torch.full((2, 1, 96), 1 / 96), []
    for number, weights in [*enumerate(eager(model, pixels)[0])][::-1]:
        rows, columns = (16, 24) if number < 2 else (8, 12)
        cells = torch.arange(rows * columns).view(1, rows, columns, 1)
        windows = window_partition(cells.roll([-2 * (number % 2)] * 2, (1, 2)), (4, 4)).flatten(1)
        whole = torch.zeros(2, weights.size(1), rows * columns, rows * columns)
        by_window = weights.unflatten(0, (2, -1)).transpose(1, 2)
        whole[:, :, windows[:, :, None], windows[:, None]] = by_window
        heads.insert(0, whole.mean(2).view(2, -1, 8, rows // 8, 12, columns // 12).sum((3, 5)))
        if number == 1:
            flow = torch.kron(flow.view(2, 8, 12), torch.ones(2, 2) / 4).view(2, 1, -1)
        flow = flow @ (whole.mean(1) + torch.eye(rows * columns)) / 2
    torch.testing.assert_close(reading.heads, torch.cat(heads, 1))
    torch.testing.assert_close(reading.maps["rollout"], flow.view(2, 8, 2, 12, 2).sum((2, 4)))


def test_a_learned_query_is_the_last_layer():
    options = {"img_size": (34, 50), "patch_size": 8, "embed_dim": 24, "depth": 1, "num_heads": 3}
    model, _ = tiny(in_timm("vit_base_patch16_siglip_224", **options))
    layout = layout_of(model, pixels := torch.randn(2, 3, 34, 50))
    assert (layout.grid, layout.extent_hw) == ((4, 6), (32, 48))
    assert [x.pools for x in layout.layers] == [False, True]
    maps = read(model, layout, pixels, ATTENTION, CLASSES).maps
    [first], _ = eager(model, pixels)
    rolled = maps["last"].view(2, 1, 24) @ (first.mean(1) + torch.eye(24)) / 2
    torch.testing.assert_close(maps["rollout"], rolled.view(2, 4, 6))
    assert maps["grad-rollout"].flatten(1).any(1).all()


def test_maps_follow_their_papers():
    model, pixels = tiny("timm ViT")
    layout = layout_of(model, pixels)
    maps = read(model, layout, pixels, (*ATTENTION, "grad-cam"), CLASSES).maps
    packed = []
    model.module.blocks[-1].attn.qkv.register_forward_hook(lambda *x: packed.append(x[2]))
    weights, logits = eager(model, pixels.requires_grad_())
    *slopes, by_packed = torch.autograd.grad(logits[[0, 1], CLASSES].sum(), [*weights, *packed])
    rolled = relevance = torch.eye(25)
    for attention, slope in zip(weights, slopes, strict=True):
        rolled = (attention.mean(1) + torch.eye(25)) / 2 @ rolled
        relevance = relevance + (attention * slope).relu().mean(1) @ relevance
    values = packed[0][..., 48:]
    expected = {
        "last": weights[-1][:, :, 0].mean(1),
        "rollout": rolled[:, 0],
        "grad-rollout": relevance[:, 0],
        "value-norm": (weights[-1][:, :, 0] * values.view(2, 25, 3, 8).norm(dim=-1).mT).mean(1),
        "grad-cam": (values * by_packed[:, 1:, 48:].mean(1, keepdim=True)).sum(-1).relu(),
    }
    torch.testing.assert_close(maps, {k: x[:, 1:].view(2, 4, 6) for k, x in expected.items()})


@pytest.mark.parametrize("head", [1, None])
def test_a_block_is_what_editing_the_weights_gives(head):
    model, pixels = tiny("timm ViT")
    layout = layout_of(model, pixels)
    blocked, batch = torch.rand(2, 24).round(decimals=1), PictureBatch.of(pixels, layout)
    editor = Editor(model.module, batch.bind(model), batch)
    for nothing in (torch.zeros(2, 24), torch.ones(2, 24)):
        torch.testing.assert_close(
            editor.blocking(nothing, 1, head)[:, 0], outputs_of(model, pixels)
        )
    ours = editor.blocking(blocked, 1, head)[:, 0]
    assert not torch.allclose(ours, outputs_of(model, pixels), atol=1e-3)

    def edit(layer, weights):
        for own in ([head] if head else range(3)) if layer == 1 else ():
            row = weights[:, own, 0, 1:]
            left = row * (1 - blocked)
            row[:] = left / left.sum(1, keepdim=True) * row.sum(1, keepdim=True)

    torch.testing.assert_close(ours, eager(model, pixels, edit)[1])


@pytest.mark.parametrize("family", ["timm DeiT", "timm Swin", "ViT", "Swin", "own"])
def test_an_effect_is_exact_for_a_small_move(family):
    model, pixels = tiny(family)
    layout = layout_of(model, pixels)
    model.module.double()
    layers = tuple(replace(x, query=x.query.double()) for x in layout.layers)
    batch = PictureBatch.of(
        pixels.double(), replace(layout, layers=layers), Target(CLASSES[:, None])
    )
    batch = replace(batch, evidence=torch.rand_like(batch.evidence).round())
    first, exact = first_order_and_exact(model, batch, 1e-5)
    assert exact.abs().max() > 1e-9
    torch.testing.assert_close(first, exact, rtol=1e-3, atol=1e-12)


@pytest.mark.parametrize("head", [1, None])
def test_replacing_values_is_what_editing_them_by_hand_gives(head):
    model, pixels = tiny("timm ViT")
    layout = layout_of(model, pixels)
    replaced, mean, batch = (
        torch.rand(2, 24) < 0.3,
        torch.randn(3, 8),
        PictureBatch.of(pixels, layout),
    )
    ours = Editor(model.module, batch.bind(model), batch).replacing(replaced, mean, 2, head)
    assert not torch.allclose(ours[:, 0], outputs_of(model, pixels), atol=1e-3)

    def edit(module, inputs, packed):  # in the last layer, only the class token's row matters
        values = packed.view(2, 25, 3, 3, 8)[:, 1:, 2]
        for own in [head] if head else range(3):
            values[:, :, own][replaced] = mean[own]

    model.module.blocks[2].attn.qkv.register_forward_hook(edit)
    torch.testing.assert_close(ours[:, 0], outputs_of(model, pixels))


def test_a_blank_tells_nothing_of_what_was_removed():
    pixels, removed = torch.rand(2, 3, 32, 48), torch.rand(2, 24) < 0.3
    layout = Layout((4, 6), (32, 48))
    blanked = blank_cells(pixels, removed, layout)
    other = torch.where(blanked == pixels, pixels, 9)
    assert torch.equal(blank_cells(other, removed, layout), blanked)


@given(st.sampled_from(["none", "causal", "boolean", "added"]), st.booleans(), st.integers(0, 99))
def test_the_weights_give_the_fused_kernels_output(masking, grouped, seed):
    torch.manual_seed(seed)
    query, (key, value) = torch.randn(2, 4, 3, 5), torch.randn(2, 2, 2 if grouped else 4, 6, 5)
    masks = {"boolean": torch.rand(2, 1, 3, 6) > 0.7, "added": torch.randn(1, 6)}
    options = {"is_causal": masking == "causal", "scale": seed / 50 or None, "enable_gqa": grouped}
    calls, rows = [], torch.tensor([2, 0])
    with Probe(lambda _, call: calls.append(call)):
        functional.scaled_dot_product_attention(query, key, value, masks.get(masking), **options)
    [call] = calls
    torch.testing.assert_close(call.weights(rows) @ call.values, call.output[:, :, rows])


def test_torchs_encoder_is_read_in_spite_of_its_fast_path():
    encoder = nn.TransformerEncoderLayer(8, 2, 8, batch_first=True).eval()
    tokens, calls = torch.randn(2, 5, 8), []
    with torch.no_grad():
        with Probe(lambda _, call: calls.append(call)):
            probed = encoder(tokens)
        torch.testing.assert_close(probed, encoder(tokens))
        _, weights = encoder.self_attn(tokens, tokens, tokens, average_attn_weights=False)
    torch.testing.assert_close(calls[0].weights(EVERY_ROW), weights)


def test_a_cnn_has_grad_cam_at_its_last_stage():
    model, _ = tiny(in_timm("resnet10t"))
    layout = layout_of(model, pixels := torch.randn(2, 3, 64, 96))
    assert (layout.grid, layout.layers, layout.features.layer) == ((2, 3), (), "layer4")
    expected = LayerGradCam(model.module, model.module.layer4).attribute(
        pixels.clone().requires_grad_(), CLASSES, relu_attributions=True
    )
    torch.testing.assert_close(
        read(model, layout, pixels, ["grad-cam"]).maps["grad-cam"], expected[:, 0]
    )


def test_tokens_that_overlap_are_not_drawn_on_the_grid():
    model, pixels = tiny("own")
    model.module.patches = nn.Conv2d(3, 24, 12, 8, padding=2)
    assert "are not each one patch" in examine(model, PictureBatch.of(pixels))[1][Need.ATTENTION]


@pytest.mark.parametrize("name", ["integrated-gradients", "occlusion"])
def test_attributions_of_a_linear_model_are_what_each_cell_adds(name):
    model, pixels = tiny(lambda: nn.Sequential(nn.Flatten(), nn.Linear(3 * 32 * 48, 5)))
    layout = Layout((4, 6), (32, 48))
    cells = (x.view(4, 6).kron(torch.ones(8, 8)) > 0 for x in torch.eye(24))
    is_whole = name == "integrated-gradients"  # occlusion fills in the mean of what is left
    colours = ((x, pixels[..., ~x | is_whole].mean(2)[..., None, None]) for x in cells)
    removals = (torch.where(x, colour, pixels) for x, colour in colours)
    falls = torch.stack(
        [(outputs_of(model, pixels) - outputs_of(model, x))[[0, 1], CLASSES] for x in removals], 1
    ).relu()
    found = read(model, layout, pixels, [name]).maps[name].flatten(1).relu()
    torch.testing.assert_close(found / found.sum(), falls / falls.sum())
