"""Tiny random CLIP and SigLIP, against the pipeline of transformers."""

import numpy as np
import pytest
import torch
import transformers
from PIL import Image

import sdc
from architectures import sharpened, small, word_tokenizer
from sdc.tasks.core.errors import InputError
from sdc.tasks.inspect.audits import AuditBench
from support import random_pictures

LABELS, TEMPLATE = ("w3", "w4", "w5"), "w0 w1 {}"
SEEING = {"image_size": 32, "patch_size": 8}


def build(family):
    kind = {"clip": "CLIP", "siglip": "Siglip"}[family]
    towers = {
        "text_config": small(f"{family}_text_model", eos_token_id=2).to_dict(),
        "vision_config": small(f"{family}_vision_model", **SEEING).to_dict(),
    }
    config = getattr(transformers, f"{kind}Config")(**towers)
    module = sharpened(lambda: getattr(transformers, f"{kind}Model")(config))
    module.logit_scale.data.fill_(2)
    size = (
        {"size": 32, "crop_size": 32} if family == "clip" else {"size": {"height": 32, "width": 32}}
    )
    pictures = getattr(transformers, f"{kind}ImageProcessor")(**size)
    return module, getattr(transformers, f"{kind}Processor")(pictures, word_tokenizer())


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, mask = tmp_path_factory.mktemp("pictures"), np.zeros((32, 32), np.uint8)
    mask[8:20, 4:20] = 255
    for number, pixels in enumerate(random_pictures(6, 0, (32, 32, 3))):
        for place, content in ((LABELS[number // 2], pixels), ("masks", np.roll(mask, number, 1))):
            (folder / place).mkdir(exist_ok=True)
            Image.fromarray(content).save(folder / place / f"{number}.png")
    return folder


@pytest.mark.parametrize("family", ["clip", "siglip"])
def test_the_score_is_the_pipelines_logit_above_the_mean_of_the_labels(family, folder, tmp_path):
    module, processor = build(family)
    module.save_pretrained(tmp_path / "model")
    processor.save_pretrained(tmp_path / "model")
    options = {"task": "zero-shot", "question": TEMPLATE, "maps": "last,grad-rollout"}
    found = sdc.audit(tmp_path / "model", folder, out=tmp_path / "out", **options)
    parts = {"tokenizer": processor.tokenizer, "image_processor": processor.image_processor}
    usual = transformers.pipeline("zero-shot-image-classification", module, **parts)
    for row in found["scores"].query("map == 'last'").to_dict("records"):
        ranked = usual(str(folder / row["name"]), LABELS, hypothesis_template=TEMPLATE)
        shares = torch.tensor([x["score"] for x in ranked])
        logits = shares.log() if family == "clip" else shares.logit()
        own = logits[[x["label"] for x in ranked].index(row["label"])] - logits.mean()
        assert (row["prediction"], row["explained"]) == (ranked[0]["label"], row["label"])
        assert row["score"] == pytest.approx(own.item(), abs=1e-4)
    assert "yes" not in [x["verdicts"]["learned"] for x in found["maps"].values()]
    assert {x for x, _ in AuditBench(tmp_path / "out").ask(0, 0, "flat")["now"]["shares"]} == {
        *LABELS
    }


def test_the_image_tower_stays_the_default_and_classes_must_be_named(folder):
    module, processor = build("clip")
    assert sdc.audit(module, folder, tokenizer=processor, maps="last")["task"] == "encode-image"
    rows = [(Image.open(x), np.eye(32, dtype=bool)) for x in sorted(folder.glob("w*/*"))]
    options = {"tokenizer": processor, "task": "zero-shot", "maps": "last"}
    with pytest.raises(InputError, match="Name them with --classes"):
        sdc.audit(module, rows, **options)
    with pytest.raises(InputError, match=r"needs \{} for the class"):
        sdc.audit(module, folder, question="a photo", **options)
    found = sdc.audit(module, rows, classes="w8,w9", question="{}", **options)
    assert {*found["scores"]["explained"]} <= {"w8", "w9"}
