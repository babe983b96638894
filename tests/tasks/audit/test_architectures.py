"""Each architecture is audited, and checked against its own library's plain pass."""

import re

import numpy as np
import pytest
import torch
from captum.attr import LayerGradCam

import architectures as tiny
import sdc
from sdc.tasks.core.fingerprint import PACKAGE

IN_CI = (  # one of each way to attend, or not to
    *("classify-text: deberta-v2", "classify-text: bart", "classify-text: xlnet"),
    *("classify-text: longformer", "extract: roberta", "generate: bloom", "generate: gpt_oss"),
    *("generate: llama4_text", "generate: opt", "generate: qwen3_5_text", "generate: mamba"),
    *("seq2seq: mbart", "seq2seq: t5gemma", "classify-image: timm cait_xxs24_224"),
    *("classify-image: cvt", "classify-image: beit"),
)


def cases(are_of_pictures):
    chosen = (x for x in tiny.CASES if (x.task == "classify-image") == are_of_pictures)
    marks = [pytest.mark.cluster, pytest.mark.in_ci]
    return [pytest.param(x, id=str(x), marks=marks[: 1 + (str(x) in IN_CI)]) for x in chosen]


def first_map(found):
    name = next(iter(found["maps"]))
    return [found[x].loc[found[x]["map"] == name].sort_values("id") for x in ("scores", "weights")]


@pytest.mark.parametrize("case", cases(are_of_pictures=False))
def test_a_model_of_text(case):
    module, rows = tiny.build(case), tiny.text_rows(case.task)
    found = sdc.audit(module, rows, tokenizer=tiny.word_tokenizer())
    assert (found["task"], "last" in found["maps"]) == (case.task, case.attends), found["notes"]
    (scores, maps), eager = first_map(found), tiny.in_eager(module)
    for row, score, weights in zip(rows, scores["score"], maps["weights"], strict=True):
        expected_score, expected = tiny.expected_of_text(case, eager, row)
        assert score == pytest.approx(expected_score, abs=1e-4, rel=1e-4)
        assert len(weights) == len(row["text"].split())
        if case.attends:
            np.testing.assert_allclose(weights, expected, atol=1e-5)
    if case.attends:
        assert found["heads"]["layer"].unique().tolist() == [*(case.layers or (0, 1))]
        mixes = case.name == "mobilebert"  # each embedding is of three tokens
        has_decoder = getattr(module.config, "is_encoder_decoder", False)
        assert ("rollout" in found["maps"]) == (not (case.layers or has_decoder or mixes))


@pytest.mark.parametrize("case", cases(are_of_pictures=True))
def test_a_model_of_pictures(case):
    module, rows = tiny.build(case), tiny.picture_rows(case.settings.get("img_size", tiny.SIDE))
    found, pixels = sdc.audit(module, rows), torch.stack([x for x, *_ in rows])
    assert ("last" in found["maps"]) == case.attends, found["notes"]
    (scores, maps), layer = first_map(found), found.get("grad_cam_layer")
    assert tuple(maps["grid"].iloc[0]) == case.grid, found["notes"]
    expected_scores, expected = tiny.expected_of_pictures(case, module, pixels)
    np.testing.assert_allclose(scores["score"], expected_scores, atol=1e-4, rtol=1e-4)
    if layer:
        assert any(layer in note for note in found["notes"])
        expected = grad_cam(module, layer, pixels, case.grid)
    if expected is not None:
        np.testing.assert_allclose([*maps["weights"]], expected, atol=1e-4 * expected.max())


def grad_cam(module, layer, pixels, grid):
    """Captum's, on a copy of the layer's output that has its channels first."""
    view, (rows, columns) = torch.nn.Identity(), grid

    def through_view(_, __, output):
        if output.shape[2:] == grid:
            return view(output).clone()
        tokens = output.flatten(1, -2)
        cells = view(tokens[:, -rows * columns :].mT.unflatten(2, grid))
        return torch.cat([tokens[:, : -rows * columns], cells.flatten(2).mT], 1).view_as(output)

    def logits(inputs):
        return getattr(output := module(inputs), "logits", output)

    module.get_submodule(layer).register_forward_hook(through_view)
    found = LayerGradCam(logits, view).attribute(pixels.requires_grad_(), 1, relu_attributions=True)
    return found.detach().flatten(1).numpy()


@pytest.mark.parametrize("name", tiny.SEEING)
def test_a_vision_language_model(name):
    build, processor = tiny.SEEING[name]()
    module, side = tiny.sharpened(build), 112 if "Qwen" in name else 32
    pictures = np.random.default_rng(0).integers(256, size=(4, side, side, 3), dtype=np.uint8)
    rows = [
        (x, mask.numpy()) for x, (_, mask, _) in zip(pictures, tiny.picture_rows(), strict=True)
    ]
    found = sdc.audit(module, rows, tokenizer=processor, question="w7 w8")
    assert [*found["maps"]] == ["last", "best-head"], found["notes"]
    (scores, maps), eager = first_map(found), tiny.in_eager(module)
    for picture, score, weights in zip(pictures, scores["score"], maps["weights"], strict=True):
        expected_score, expected = tiny.expected_of_seeing(name, eager, processor, picture)
        assert score == pytest.approx(expected_score, abs=1e-4)
        np.testing.assert_allclose(weights, expected, atol=1e-5)


def test_the_manual_lists_every_one():
    listed = re.split(r"[\s,]+", (PACKAGE / "docs/architectures.md").read_text())
    assert {*(x.name for x in tiny.CASES), *tiny.SEEING} <= {*listed}
