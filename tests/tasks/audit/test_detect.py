"""Tiny random detectors, against their own loss, their eager attention and their pipeline."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from PIL import Image
from torchvision.ops import box_convert

import sdc
from architectures import in_eager, sharpened, small
from sdc.tasks.audit.loading import load_model
from sdc.tasks.audit.opening import open_queries
from sdc.tasks.core.errors import InputError
from sdc.tasks.inspect.audits import AuditBench
from support import random_pictures

CLASSES = {0: "cat", 1: "dog", 2: "traffic light"}
SIZES_WH = [(96, 64), (64, 96), (128, 64), (64, 64), (96, 64)]  # 4×4 cells are as many as queries
QUERIES, MAPS = 16, "last,best-head"
BACKBONE = {"hidden_sizes": [8] * 3, "depths": [1] * 3, "embedding_size": 8}


def build(family, **settings):
    if family == "yolos":
        settings = {"image_size": [64, 64], "patch_size": 16, "num_detection_tokens": QUERIES}
    else:
        backbone = transformers.ResNetConfig(**BACKBONE, out_features=["stage3"])
        settings |= {"backbone_config": backbone, "num_queries": QUERIES}
    config = small(family, id2label=CLASSES, **settings)
    return sharpened(lambda: transformers.AutoModelForObjectDetection.from_config(config))


def processor():
    return transformers.DetrImageProcessor(size={"shortest_edge": 64, "longest_edge": 128})


def scene():
    """Each picture but the last has two objects: a class, and a box in whole pixels."""
    random = np.random.default_rng(0)
    return [
        [((n + x) % 3, (*random.integers(2, 30, 2).tolist(), 20 + 14 * x, 34)) for x in range(2)]
        for n in range(len(SIZES_WH) - 1)
    ] + [[]]


def write(folder, layout="coco", objects=None):
    objects, annotations = objects or scene(), []
    for name in ("images", {"coco": "images", "voc": "Annotations", "yolo": "labels"}[layout]):
        (folder / name).mkdir(parents=True, exist_ok=True)
    for n, ((width, height), own) in enumerate(zip(SIZES_WH, objects, strict=True)):
        Image.fromarray(random_pictures(1, n, (height, width, 3))[0]).save(
            folder / f"images/{n}.png"
        )
        annotations += [{"image_id": n, "category_id": 7 + k, "bbox": box} for k, box in own]
        if layout == "yolo":
            shares = (
                [(x + w / 2) / width, (y + h / 2) / height, w / width, h / height]
                for _, (x, y, w, h) in own
            )
            lines = (" ".join(map(str, [k, *box])) for (k, _), box in zip(own, shares, strict=True))
            (folder / f"labels/{n}.txt").write_text("\n".join(lines))
        if layout == "voc":
            tags = "".join(
                f"<object><name>{CLASSES[k].title()}</name><bndbox><xmin>{x + 1}</xmin>"
                f"<ymin>{y + 1}</ymin><xmax>{x + w}</xmax><ymax>{y + h}</ymax></bndbox></object>"
                for k, (x, y, w, h) in own
            )
            size = f"<size><width>{width}</width><height>{height}</height></size>"
            (folder / f"Annotations/{n}.xml").write_text(f"<annotation>{size}{tags}</annotation>")
    if layout == "coco":
        annotations.append({"image_id": 0, "category_id": 7, "bbox": [0, 0, 60, 60], "iscrowd": 1})
        annotations.append({"image_id": 1, "category_id": 1, "bbox": [0, 0, 60, 60]})
        names = {1: "zebra"} | {7 + k: x for k, x in CLASSES.items()}
        document = {
            "images": [{"id": n, "file_name": f"{n}.png"} for n in range(len(objects))],
            "categories": [{"id": k, "name": x} for k, x in names.items()],
            "annotations": annotations,
        }
        (folder / "instances.json").write_text(json.dumps(document))
    return folder


def audit(module, folder, **options):
    return sdc.audit(module, folder, **{"tokenizer": processor(), "maps": MAPS} | options)


def plain_pass(module, folder, number):
    pixels = processor()(Image.open(folder / f"images/{number}.png"), return_tensors="pt")
    return pixels["pixel_values"], module(pixels["pixel_values"], output_attentions=True)


@pytest.mark.parametrize("family", ["detr", "conditional_detr", "yolos"])
def test_each_object_gets_the_query_that_the_models_own_loss_gives_it(
    family, tmp_path, monkeypatch
):
    module, folder = build(family), write(tmp_path)
    found, eager, matched = audit(module, folder), in_eager(module), []
    assert (found["task"], found["n"], found["accuracy"]) == ("detect", 8, None)
    assert "It finds hardly any object" in found["notices"][0]
    assert {k: sum(x.values()) for k, x in found["objects"].items()} == {
        "small": 4,
        "medium": 4,
        "large": 0,
    }
    for note in ("1 picture with no object", "classes that the model lacks: zebra"):
        assert any(note in x for x in found["notes"])
    losses = transformers.loss.loss_for_object_detection.ImageLoss
    of_boxes = losses.loss_boxes
    monkeypatch.setattr(losses, "loss_boxes", lambda *x: matched.append(x[3][0]) or of_boxes(*x))
    scores, maps = (
        found[x].query("map == 'last'").to_dict("records") for x in ("scores", "weights")
    )
    for number, own in enumerate(scene()[:-1]):
        pixels, output = plain_pass(eager, folder, number)
        boxes = torch.tensor([x for _, x in own]) / torch.tensor(SIZES_WH[number] * 2)
        labels = {"class_labels": torch.tensor([x for x, _ in own])}
        eager(pixels, labels=[labels | {"boxes": box_convert(boxes, "xywh", "cxcywh")}])
        for query, place in zip(*matched[-1], strict=True):
            score, row = scores[2 * number + place], maps[2 * number + place]
            kind, (x, y, width, height) = own[place]
            assert score["score"] == pytest.approx(output.logits[0, query, kind].item(), abs=1e-4)
            if family == "yolos":
                weights = output.attentions[-1][0, :, query - QUERIES, 1:-QUERIES]
            else:
                weights = output.cross_attentions[-1][0, :, query]
            np.testing.assert_allclose(row["weights"], weights.mean(0).detach(), atol=1e-5)
            inside = np.zeros(SIZES_WH[number][::-1])
            inside[y : y + height, x : x + width] = 1
            cells = inside.reshape(row["grid"][0], 16, -1, 16).mean((1, 3))
            np.testing.assert_allclose(row["evidence"], cells.ravel(), atol=1e-5)
            assert (row["example"], row["query"]) == (number, place)
    assert "yes" not in [x["verdicts"]["learned"] for x in found["maps"].values()]


def test_the_three_formats_give_one_result_and_bare_numbers_are_not_guessed(tmp_path):
    module, scores = build("detr"), []
    for layout in ("coco", "voc", "yolo"):
        queries = open_queries(
            load_model(module, torch.device("cpu"), None, processor()),
            write(tmp_path / layout, layout),
        )
        batches = [*queries.batches(range(8))]
        scores.append(
            torch.cat(
                [torch.cat([x.evidence.sum(1), x.places, x.target.classes[:, 0]]) for x in batches]
            )
        )
    torch.testing.assert_close(scores[1:], scores[:1] * 2)
    two = [[(1 - k % 2, box) for k, box in own] for own in scene()]
    with pytest.raises(InputError, match=r"numbers up to 1, and the model has 3 classes"):
        audit(module, folder := write(tmp_path / "two", "yolo", two))
    (folder / "data.yaml").write_text("names: {0: dog, 1: Traffic_Light}")
    assert [*audit(module, folder, maps="last")["scores"]["label"][:2]] == ["traffic light", "dog"]


def test_missed_objects_are_counted_apart_and_the_scores_are_the_pipelines(tmp_path):
    module, folder = build("detr"), write(tmp_path / "data")
    module.class_labels_classifier.bias.data = torch.tensor([0, 9, 0, 0.0])  # all are dogs
    parts = {"image_processor": processor(), "threshold": 0}
    usual, objects = transformers.pipeline("object-detection", module, **parts), []
    for number, (width, height) in enumerate(SIZES_WH):
        box = plain_pass(module, folder, number)[1].pred_boxes[0, 0]
        box = box_convert(box, "cxcywh", "xywh") * torch.tensor([width, height] * 2)
        objects.append([(1, box.tolist()), (0, (1, 1, 9, 9))])
    module.save_pretrained(tmp_path / "model")
    processor().save_pretrained(tmp_path / "model")
    folder, out = write(folder, objects=objects), tmp_path / "out"
    found = sdc.audit(tmp_path / "model", folder, maps="last,grad-cam,input-x-gradient", out=out)
    counts = [sum(x[key] for x in found["objects"].values()) for key in ("found", "missed")]
    assert (counts, found["n"], found["notices"]) == ([5, 5], 5, [])
    assert "It finds 5 of 10 objects" in (page := (out / "index.html").read_text())
    assert "Found and missed" in page
    bench = AuditBench(out)
    for number in range(5):
        own, reply = usual(str(folder / f"images/{number}.png"))[0], bench.ask(0, number, "masked")
        assert reply["own"]["shares"][0] == (own["label"], pytest.approx(own["score"], abs=1e-5))
        assert reply["now"]["mass"] < reply["own"]["mass"]
    shown = sdc.explain(tmp_path / "model", folder / "images/0.png", maps="last")["answers"]
    assert [*shown["prediction"]] == ["dog"] * QUERIES


def test_coco_by_name_unpacks_its_validation_set_alone(tmp_path, monkeypatch):
    (folder := write(tmp_path / "data")).joinpath("annotations").mkdir()
    (folder / "instances.json").rename(folder / "annotations/instances_val2017.json")
    (folder / "annotations/instances_train2017.json").write_text("{}")
    parts = {
        "annotations/annotations_trainval2017.zip": "annotations",
        "zips/val2017.zip": "images",
    }
    archives = {
        k: Path(shutil.make_archive(tmp_path / x, "zip", folder, x)) for k, x in parts.items()
    }
    monkeypatch.setattr(
        "sdc.tasks.datasets.sources.fetch.fetch", lambda _, x, *__: archives[x.name]
    )
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)
    found = audit(build("detr"), "coco", maps="last", sample=4)
    assert (found["data"], found["n"]) == ("coco", 8)


def test_what_cannot_be_followed_is_refused(tmp_path):
    folder = write(tmp_path / "data")
    two_stage = build("deformable_detr", two_stage=True, with_box_refine=True, num_feature_levels=1)
    with pytest.raises(InputError, match="makes its queries anew for each picture"):
        audit(two_stage, folder)
    cropping = transformers.CLIPImageProcessor(size=64, crop_size=48)
    with pytest.raises(InputError, match="crops or pads"):
        audit(build("detr"), folder, tokenizer=cropping)
    with pytest.raises(InputError, match="needs each object's box"):
        audit(build("detr"), [(Image.new("RGB", (64, 64), x), np.eye(64)) for x in range(4)])
    with pytest.raises(InputError, match="view: is only for"):
        audit(build("detr"), folder, view="corner")


def test_a_detector_that_samples_in_place_of_attending_gets_attributions(tmp_path):
    module = build("deformable_detr", num_feature_levels=1)
    with pytest.raises(InputError, match="no attention to the input that we can read"):
        audit(module, folder := write(tmp_path))
    assert audit(module, folder, maps="input-x-gradient", sample=4)["n"] == 8
