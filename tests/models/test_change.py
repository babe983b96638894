import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from sdc.models.change import losses
from sdc.models.change.bottleneck import Bottleneck, OrdinaryBlock, gate, reweigh_heads
from sdc.models.change.captioner import Architecture, ChangeCaptioner, Pairs
from sdc.models.shared.search import sayable
from sdc.models.shared.words import END, PAD

WORDS = torch.tensor([[3, 4, 5, END], [5, END, PAD, PAD]])
LAST_BLOCKS = {
    "TAB": lambda: Bottleneck(8),
    "TAB-self": lambda: Bottleneck(8, own=True),
    "TAB-heads": lambda: Bottleneck(8, heads=2),
    "TAB-skip": lambda: Bottleneck(8, skip=True),
    "TAB-ungated": lambda: Bottleneck(8, gated=False),
    "MHSA": lambda: OrdinaryBlock(8, 2),
}


def make(variant):
    torch.manual_seed(0)
    sizes = {"width": 8, "heads": 2, "single_blocks": 1, "decoder_layers": 2}
    architecture = Architecture(
        grid=(2, 3), channels=3, stem_stride=4, vocabulary=7, max_words=5, **sizes
    )
    model = ChangeCaptioner(architecture, LAST_BLOCKS[variant]()).eval()
    return model, Pairs(torch.randn(2, 2, 8, 12, 3, requires_grad=True), WORDS[[0, 0]])


@pytest.mark.parametrize("variant", LAST_BLOCKS)
def test_only_the_map_carries_the_pictures_to_the_decoder(variant):
    model, pairs = make(variant)
    logits = model(pairs, torch.zeros(2, 2, 6)).prediction.logits
    memory = model.attend(model.encode(pairs), torch.zeros(2, 2, 6)).memory
    [gradient] = torch.autograd.grad(logits.square().sum(), pairs.pictures)
    closed = variant in ("TAB", "TAB-self", "TAB-heads")
    assert torch.equal(memory[0], memory[1]) == closed
    assert bool((gradient == 0).all()) == closed


def test_the_gate():
    assert gate(torch.tensor([0.3, 0.2])).tolist() == pytest.approx([0.25, 0.15, 0.1])


def test_the_bottleneck_follows_its_equations():
    torch.manual_seed(0)
    block, tokens = Bottleneck(8), torch.randn(1, 2, 7, 8)
    memory, maps = block(tokens)
    heads, (before, after) = block.heads, block.norm(tokens[0])
    weights = (heads.key(after) @ heads.query(before[0]) / math.sqrt(8)).softmax(0)
    torch.testing.assert_close(maps[0, 1], weights[1:])
    torch.testing.assert_close(
        memory[0, 1], heads.out(weights[1:].sum() * weights @ heads.value(after))
    )


def test_the_baseline_is_an_ordinary_block_whose_map_is_that_of_cls():
    torch.manual_seed(0)
    block, tokens = OrdinaryBlock(8, 2), torch.randn(3, 2, 7, 8)
    heads, reference = block.block.heads, torch.nn.MultiheadAttention(8, 2, batch_first=True)
    for name in ("weight", "bias"):
        parts = [getattr(x, name) for x in (heads.query, heads.key, heads.value)]
        getattr(reference, f"in_proj_{name}").data = torch.cat(parts)
    reference.out_proj = heads.out
    mixed, weights = reference(*[block.block.norm(tokens.flatten(1, 2))] * 3)
    joined = tokens.flatten(1, 2) + mixed
    memory, maps = block(tokens)
    torch.testing.assert_close(memory, block.norm(joined + block.block.mlp(joined)))
    torch.testing.assert_close(maps, torch.stack([weights[:, 0, 1:7], weights[:, 7, 8:]], 1))


@pytest.mark.parametrize("variant", LAST_BLOCKS)
def test_overrides(variant):
    model, pairs = make(variant)
    own = model(pairs)
    for unchanged in (own.attention, own.attention * torch.nan):
        torch.testing.assert_close(model(pairs, unchanged).prediction, own.prediction)
    edit = torch.eye(6)[[1, 4]].expand(2, 2, 6) / 2
    edited = model(pairs, edit)
    torch.testing.assert_close(edited.attention, edit)
    torch.testing.assert_close(model(pairs, 7 * edit).attention, 2 * edit)
    assert not torch.allclose(edited.prediction.logits, own.prediction.logits)


def test_each_head_is_reweighed_by_new_over_own():
    heads = torch.tensor([[0.3, 0.1, 0], [0.1, 0.1, 0]])[None, None]
    edited = reweigh_heads(heads, torch.tensor([[[0.1, 0.3, 0.2]]]))
    torch.testing.assert_close(edited[0, 0], torch.tensor([[0.15, 0.3, 0.2], [0.05, 0.3, 0.2]]))


@given(st.integers(0, 10_000), st.sampled_from([0.1, 30]), st.sampled_from([0, 0.5, 0.9, 1]))
def test_reweighed_heads_are_still_attention_and_their_mean_is_the_edit(seed, sharpness, total):
    torch.manual_seed(seed)
    heads = (sharpness * torch.randn(3, 2, 4, 7)).softmax(-1)[..., 1:]
    asked = total * (3 * torch.randn(3, 2, 6)).softmax(-1)
    edited = reweigh_heads(heads, asked)
    torch.testing.assert_close(edited.mean(2), asked)
    assert 0 <= edited.min() <= edited.sum(-1).max() <= 1.0001
    torch.testing.assert_close(reweigh_heads(heads, heads.mean(2)), heads)


def test_the_decoder_is_causal_and_generates_greedily():
    decoder, memory = make("TAB")[0].decoder, torch.randn(2, 2, 8)
    altered = WORDS.clone()
    altered[:, 1] = 6
    same = torch.isclose(decoder(memory, WORDS), decoder(memory, altered)).all(-1)
    assert same.tolist() == [[True, True, False, False]] * 2
    words = decoder.generate(memory)
    likeliest = sayable(decoder(memory, words)).argmax(-1)
    chosen = (words > END) & (likeliest != END)
    assert chosen.any()
    assert torch.equal(words[chosen], likeliest[chosen])


def test_equal_captions_are_all_positives():
    vectors, words = torch.eye(2)[[0, 0, 1]], torch.tensor([[3], [3], [4]])
    found = losses.contrastive_loss(vectors, vectors, words)
    assert found.tolist() == pytest.approx([math.log(2), math.log(2), 0], abs=1e-3)


def test_the_attention_loss_and_its_targets():
    evidence = torch.tensor([[[0.1, 0.3], [0.0, 0.0]]])
    target = losses.attention_target(evidence, best_patch=False)
    torch.testing.assert_close(target, torch.tensor([[[0, 0.25, 0.75], [1, 0, 0]]]))
    best = losses.attention_target(evidence, best_patch=True)
    assert best.tolist() == [[[0, 0, 1], [1, 0, 0]]]
    maps = torch.tensor([[[0.0, 0.5], [0.0, 0.0]]])
    assert losses.attention_loss(maps, best, True).item() == pytest.approx((1 - 0.5**0.5) / 2)
    assert losses.attention_loss(maps, best, False).item() == pytest.approx(
        math.log(2) / 2, abs=1e-6
    )
