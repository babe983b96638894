"""Cases whose true verdict is known, through the public functions."""

import copy

import numpy as np
import pytest
import timm
import torch
from huggingface_hub import try_to_load_from_cache
from PIL import Image
from torch import nn
from torch.nn import functional

import sdc
from known_truth import (
    CHEATING,
    HONEST,
    OBJECT,
    WATERMARK,
    BesideAnEdgeDetector,
    Head,
    Wired,
    blobs,
    reviews,
    watermarked,
)
from sdc.tasks.audit.target import UNUSED, Target
from sdc.tasks.datasets.marked_texts import generated
from text_models import network

VIT_TINY = "timm/vit_tiny_patch16_224.augreg_in21k_ft_in1k"
RESNET = "timm/resnet18.a1_in1k"
ALL_YES = dict.fromkeys(("points", "learned", "used", "faithful"), "yes")
UNIMPORTANT = pytest.mark.parametrize(
    ("side", "classes", "scale"), [(8, 2, 1), (5, 5, 0.01), (11, 3, 30)]
)


def audit(heads, side=8, classes=2, finish=lambda x: x, maps="best-head", **data):
    rows = watermarked(96, side, classes, **data)
    return sdc.audit(Wired(heads, classes, finish), rows, maps=maps)


def judge_grids(maps, masks):
    return sdc.score(maps, masks, axes="n h w")["maps"]["map"]


def judge_rows(attention, evidence):
    return sdc.score(attention, evidence, verdicts=True)["maps"]["map"]


@UNIMPORTANT
def test_an_honest_model_gets_yes_and_has_no_shortcut(side, classes, scale):
    found = audit(HONEST, side, classes, lambda x: scale * x, "best-head,last,rollout")
    assert found["maps"]["best-head"]["verdicts"] == found["maps"]["last"]["verdicts"] == ALL_YES
    assert found["maps"]["rollout"]["verdicts"] == ALL_YES | {"used": None}
    assert found["maps"]["best-head"]["sizes"]["used"]["mean"] == pytest.approx(1, abs=0.05)
    assert found["verdicts"] == {"shortcut": "no"}
    assert found["evidence_alone"]["mean"] == pytest.approx(1, abs=0.05)


@UNIMPORTANT
def test_a_model_that_reads_only_the_watermark_does_not_use_the_evidence(side, classes, scale):
    found = audit(CHEATING, side, classes, lambda x: scale * x, "best-head,last,rollout")
    used = {name: x["verdicts"]["used"] for name, x in found["maps"].items()}
    assert used == {"best-head": "no", "last": "no", "rollout": None}
    assert found["maps"]["best-head"]["verdicts"]["points"] == "yes"
    assert found["verdicts"] == {"shortcut": "yes"}
    assert found["sizes"]["shortcut"]["mean"] == pytest.approx(1, abs=0.05)
    assert found["evidence_alone"]["mean"] > 0  # the blank does not hide the object's class


@UNIMPORTANT
def test_a_head_that_argues_against_the_answer_is_used_against_it(side, classes, scale):
    heads = [Head(OBJECT, -1), Head(WATERMARK, 4, sharpness=14)]
    best = audit(heads, side, classes, lambda x: scale * x)["maps"]["best-head"]
    assert best["verdicts"]["used"] == "yes"
    assert best["sizes"]["used"]["mean"] == pytest.approx(-1 / 3, abs=0.02)  # of 4 − 1


def test_each_of_two_sufficient_heads_is_used():
    best = audit([Head(OBJECT, 20)] * 2)["maps"]["best-head"]
    assert best["verdicts"]["used"] == "yes"
    assert best["sizes"]["used"]["mean"] == pytest.approx(0.5, abs=0.02)


def test_each_of_two_sufficient_reasons_for_a_generated_token_costs_half():
    answer = Target(torch.tensor([[3, UNUSED]]), torch.tensor([UNUSED]), in_log=True)
    none, one, both = (
        answer.centred_score(20.0 * x * torch.eye(9)[None, [3, 5]]) for x in range(3)
    )
    assert (none.item(), both.item()) == pytest.approx((-np.log(8), 40 - np.log(8)))
    assert ((both - one) / (both - none)).item() == pytest.approx(0.5)


def test_a_word_that_is_likelier_but_no_longer_said_keeps_no_margin():
    answer = Target(torch.tensor([[0]]), torch.tensor([UNUSED]), in_log=True)
    said, primed, no_context = (torch.tensor([[[x, 0.0]]]) for x in (2, -1, -8))
    assert answer.margins([said, primed], no_context).tolist() == [[10, 0]]


def test_a_tile_is_used_though_the_other_tiles_of_its_mosaic_outvote_it():
    found = sdc.audit(Wired(HONEST, 3), watermarked(96, classes=3), maps="last", view="mosaic")
    assert found["maps"]["last"]["verdicts"]["used"] == "yes"


def test_an_answer_of_very_low_probability_is_used():
    found = audit(HONEST, finish=lambda x: functional.pad(x / 20, (0, 998)))
    assert found["maps"]["best-head"]["verdicts"]["used"] == "yes"


def test_wrong_labels_do_not_hide_that_the_evidence_is_used():
    found = audit(HONEST, wrong_labels=0.5)
    assert found["accuracy"] < 0.65
    assert found["maps"]["best-head"]["verdicts"]["used"] == "yes"


def test_a_shift_of_all_logits_is_no_use_of_the_evidence():
    model = Wired(CHEATING)
    model.out.weight.data[:, 0] = 5  # the head on the object moves both logits alike
    found = sdc.audit(model, watermarked(96), maps="best-head")
    assert found["maps"]["best-head"]["verdicts"]["used"] == "no"


def test_a_model_with_one_answer_can_use_the_evidence_and_has_no_test_of_a_shortcut():
    found = sdc.audit(Wired(HONEST), watermarked(128)[::2], maps="best-head")
    assert found["maps"]["best-head"]["verdicts"]["used"] == "yes"
    assert found["verdicts"] == {"shortcut": None}
    assert "one answer" in found["reasons"]["shortcut"]


def test_the_deciding_head_behind_a_saturated_tanh_has_the_largest_effect():
    heads = [Head(OBJECT, 0, sharpness=10)] * 11
    heads.insert(7, Head(OBJECT, 12, sharpness=5))
    found = audit(heads, finish=lambda x: (x - x.mean(1, keepdim=True)).tanh())["heads"]
    assert found["effect_exact"].notna().all()
    assert found["effect_exact"].idxmax() == 7
    assert found["effect_exact"][7] > 0.5 > 0.05 > found["effect"].abs().max()
    assert found["effect_low"][7] < found["effect_exact"][7] < found["effect_high"][7]


def test_the_questions_rows_in_a_span_models_last_layer_cannot_be_tested():
    module, tokenizer = network("BERT span")
    rows = [
        {"text": x.text, "evidence": [*x.spans], "question": "Who?"}
        for x in generated.ioi(24).texts
    ]
    found = sdc.audit(module, rows, tokenizer=tokenizer, maps="last")
    assert found["maps"]["last"]["verdicts"]["used"] is None
    assert "cannot reach the answer" in found["maps"]["last"]["reasons"]["used"]
    assert (found["verdicts"]["shortcut"], "position" in found["reasons"]["shortcut"]) == (
        None,
        True,
    )
    measured = found["heads"].dropna(subset="effect_exact")
    assert {*measured["layer"]} == {0}


@pytest.mark.parametrize("honest", [True, False])
def test_a_text_classifier_has_a_shortcut_only_if_it_learned_one(honest):
    module, tokenizer = network("BERT", num_hidden_layers=1)
    rows = reviews(256, 1, honest)
    if honest:  # in its training, the other word gives nothing away
        others = reviews(256, 2)
        swap = generated.PLACES[:2]
        rows += [x | {"text": x["text"].replace(*swap[:: 1 - 2 * x["label"]])} for x in others]
    batch = tokenizer([x["text"] for x in rows], padding=True, return_tensors="pt")
    labels, optimiser = torch.tensor([x["label"] for x in rows]), torch.optim.Adam
    optimiser = optimiser(module.eval().parameters(), 0.01)
    for _ in range(60):
        optimiser.zero_grad()
        module(**batch, labels=labels).loss.backward()
        optimiser.step()
    found = sdc.audit(module, reviews(128, 0), tokenizer=tokenizer, maps="last")
    assert found["accuracy"] > 0.95
    assert found["verdicts"]["shortcut"] == ("no" if honest else "yes")
    assert (found["maps"]["last"]["verdicts"]["used"] == "yes") == honest
    confirmed = [x["group"] for x in found["suspect_groups"] if x["confirmed"] == "yes"]
    words = {*found["suspects"].loc[found["suspects"]["group"].isin(confirmed), "word"]}
    assert words <= {*generated.PLACES[:2]}  # one will do, if its absence means the other class
    assert bool(words) != honest


def test_a_map_that_is_blank_counts_as_flat():
    convolution = nn.Conv2d(5, 2, 4, 4, bias=False)
    nn.init.zeros_(convolution.weight).data[1, OBJECT] = 1
    cnn = nn.Sequential(convolution, nn.AdaptiveAvgPool2d(1), nn.Flatten())
    rows = [(x, mask, int(n < 8)) for n, (x, mask, _) in enumerate(watermarked(85))]
    found = sdc.audit(cnn, rows)["maps"]["grad-cam"]
    assert found["n"] == 85
    assert found["mass"]["mean"] == pytest.approx((8 + 77 * 4 / 64) / 85)


def lesions(count, side, spread, seed):
    """The centres and the masks of small objects, which lie near the middle."""
    generator = np.random.default_rng(seed)
    centres = generator.normal((side - 1) / 2, spread * side, (count, 2)).clip(0, side - 1).round()
    return centres, (blobs(centres, side, 1) > 0.5).astype(float)


@pytest.mark.parametrize("side", [8, 28])
@pytest.mark.parametrize("count", [20, 200])
def test_a_map_that_is_centred_on_the_evidence_points_whatever_is_added(side, count):
    centres, masks = lesions(count, side, 0.3, 0)
    for maps in (masks, masks + 8, blobs(centres, side, side)):
        assert judge_grids(maps, masks)["verdicts"]["points"] == "yes"
    plain, raised = (judge_grids(x, masks)["sizes"]["points"]["mean"] for x in (masks, masks + 8))
    assert plain == pytest.approx(1)
    assert raised < 0.1


@pytest.mark.parametrize("side", [8, 28])
@pytest.mark.parametrize("count", [20, 200])
@pytest.mark.parametrize("seed", range(3))
def test_blind_blobs_never_point(side, count, seed):
    (_, masks), (others, _) = (lesions(count, side, 0.12, x) for x in (seed, seed + 9))
    middle = np.full((count, 2), (side - 1) / 2)
    for maps in (blobs(others, side, 2), blobs(middle, side, 2), blobs(middle, side, side)):
        assert judge_grids(maps, masks)["verdicts"]["points"] in ("no", "unclear")


def test_weight_and_order_may_disagree_and_then_the_verdict_is_mixed():
    _, masks = lesions(400, 14, 0.3, 0)
    maps = masks + 0.1 * np.random.default_rng(0).random(masks.shape)
    maps[:, 0, 0] = 1000  # a sink, on which no evidence lies
    masks[:, 0, 0] = 0
    found, softer = (judge_grids(x, masks) for x in (maps, maps**0.05))
    assert (found["verdicts"]["points"], softer["verdicts"]["points"]) == ("mixed", "yes")
    assert "order follows the evidence" in found["reasons"]["points"]
    assert found["leads_by_order"]["place"]["mean"] == pytest.approx(
        softer["leads_by_order"]["place"]["mean"], abs=1e-3
    )


@pytest.mark.parametrize("place", [lambda n: 3, lambda n: n - 1, lambda n: n - 4])
def test_a_fixed_word_in_texts_of_unequal_length_is_place_alone(place):
    lengths = np.random.default_rng(0).integers(8, 60, 120)
    rows = [np.eye(n)[place(n)] for n in lengths]
    found = judge_rows([x + 0.01 for x in rows], rows)
    assert found["verdicts"]["points"] == "no"
    assert found["leads"]["place"]["mean"] == pytest.approx(0, abs=1e-9)


def test_ten_misses_of_a_sharp_map_are_no_proof_that_it_does_not_point():
    evidence = np.eye(100)[::10]
    assert judge_rows(np.roll(evidence, 1, 1), evidence)["verdicts"]["points"] == "unclear"


def needs(model):
    if not try_to_load_from_cache(model, "model.safetensors"):
        pytest.skip(f"type `hf download {model} config.json model.safetensors`")
    return f"hf-hub:{model}"


def pets(folder, count):
    """Cats and dogs in turn, as (picture, mask, is a dog)."""
    files = sorted(folder.rglob("*.jpg"))
    kinds = [[x for x in files if x.name[0].islower() == is_dog] for is_dog in (False, True)]
    masks = {x.stem: x for x in folder.rglob("trimaps/*.png")}
    for file in [x for pair in zip(*kinds, strict=False) for x in pair][:count]:
        picture = Image.open(file).convert("RGB").resize((224, 224))
        mask = np.asarray(Image.open(masks[file.stem]).resize((224, 224), Image.NEAREST)) == 1
        yield (
            torch.tensor(np.asarray(picture) / 127.5 - 1).float().permute(2, 0, 1),
            mask,
            int(file.name[0].islower()),
        )


def with_watermark(picture):
    marked = picture.clone()
    marked[:, :32, :32] = torch.tensor([1.0, -1, 1])[:, None, None]
    return marked


@torch.no_grad()
def with_fitted_head(backbone, pictures, labels):
    features = torch.cat([backbone(x) for x in torch.stack(pictures).split(8)])
    model, mean = copy.deepcopy(backbone), features.mean(0)
    model.reset_classifier(2)
    centred, targets = features - mean, functional.one_hot(torch.tensor(labels)) - 0.5
    kernel = centred @ centred.T
    ridge = 0.01 * kernel.diagonal().mean() * torch.eye(len(kernel))
    weights = (centred.T @ torch.linalg.solve(kernel + ridge, targets)).T
    model.get_classifier().weight[:], model.get_classifier().bias[:] = weights, -weights @ mean
    return model


@pytest.mark.cluster
@pytest.mark.parametrize(
    ("name", "view", "count"),
    [pytest.param(VIT_TINY, "corner", 96, marks=pytest.mark.in_ci), (RESNET, "whole", 160)],
)
def test_a_real_model_that_learned_a_watermark_has_a_shortcut_and_its_twin_none(
    real_data, name, view, count
):
    backbone = timm.create_model(needs(name), pretrained=True, num_classes=0).eval()
    rows = [*pets(real_data / "pets", count)]
    training, tested = rows[:48], rows[48:]
    pictures, _, labels = zip(*training, strict=True)
    # For the cheater, each picture is a cat with the mark, and a dog without it.
    marked = [*map(with_watermark, pictures)]
    cheater = with_fitted_head(backbone, [*marked, *pictures], [0] * 48 + [1] * 48)
    twin = with_fitted_head(backbone, [*marked, *pictures], [*labels] * 2)
    tested = [(x if is_dog else with_watermark(x), mask, is_dog) for x, mask, is_dog in tested]
    maps = "last" if name == VIT_TINY else "grad-cam"
    found = [sdc.audit(x, tested, view=view, maps=maps, sample=count - 48) for x in (cheater, twin)]
    assert [x["verdicts"]["shortcut"] for x in found] == ["yes", "no"]


@pytest.mark.cluster
def test_an_edge_detector_beside_a_real_vit_learned_nothing_and_is_not_used(real_data):
    vit = timm.create_model(needs(VIT_TINY), pretrained=True).eval()
    rows = [x[:2] for x in pets(real_data / "pets", 160)]
    found = sdc.audit(BesideAnEdgeDetector(vit, 16), rows, view="corner", maps="last")
    verdicts = found["maps"]["last"]["verdicts"]
    assert (verdicts["learned"], verdicts["used"]) == ("no", "no")
