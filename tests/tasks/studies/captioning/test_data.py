import io
import json
import zipfile

import numpy as np
import pytest
from pycocotools import mask as coco_mask

import sdc
from coco_files import HEIGHT, WIDTH, Coco, evidence_by_word, picture, shard_files
from sdc.tasks.core.errors import InputError

TOP_RIGHT = [0, 1, 0, 0]


def test_the_papers_toy_figures(tmp_path):
    coco = Coco()
    coco.instances["val"][0]["bbox"] = [0, 0, WIDTH / 2, HEIGHT / 2]
    evidence = evidence_by_word(shard_files(tmp_path, coco.files()), 100)["dog"]
    assert sdc.score([[0.6, 0.8, 0, 0]], [evidence])["cosine"] == pytest.approx(0.6)
    assert sdc.score(np.eye(4), [evidence] * 4, axes="n s")["cosine"] == pytest.approx(0.25)


@pytest.mark.parametrize("seed", range(5))
def test_the_grid_cosine_is_the_pixel_cosine(tmp_path, seed):
    coco, random, pixels = Coco(), np.random.default_rng(seed), np.zeros((HEIGHT, WIDTH))
    del coco.instances["val"][0]
    for x, y, width, height in random.integers(1, [30, 15, 20, 10], (3, 4)).tolist():
        coco.instances["val"].append(coco.thing(100, 18, [x, y, width, height]))
        pixels[y : y + height, x : x + width] = 1
    evidence = evidence_by_word(shard_files(tmp_path, coco.files(), stride=4), 100)["dog"]
    attention = random.random((4, 4))
    upsampled = np.kron(attention, np.ones((HEIGHT // 4, WIDTH // 4)))
    expected = (upsampled * pixels).sum() / np.linalg.norm(upsampled) / np.linalg.norm(pixels)
    assert sdc.score([attention.ravel()], [evidence])["cosine"] == pytest.approx(expected)


def test_a_words_evidence_is_the_union_of_its_categories_boxes(tmp_path):
    coco = Coco()
    coco.captions["val"][0]["caption"] = "Animals: a puppy, a MAN with a hot dog, and a kitten."
    coco.instances["val"] += [
        coco.thing(100, 18, [20, 0, 10, 10]),  # within the first dog's box
        coco.thing(100, 17, [0, 10, 10, 10], iscrowd=1),
        coco.thing(100, 58, [30, 15, 10, 5]),
    ]
    assert evidence_by_word(shard_files(tmp_path, coco.files()), 100) == {
        "animals": [0, 1, 0.5, 0],
        "puppy": TOP_RIGHT,
        "man": None,
        "hot": [0, 0, 0, 0.25],
        "kitten": [0, 0, 0.5, 0],
    }


def test_the_features_lie_as_the_evidence_does(tmp_path):
    rows = shard_files(tmp_path, Coco().files()).columns("test")
    assert rows["features"].shape == (3, 16, 16, 3)
    assert rows["evidence"][:, 0].tolist() == [TOP_RIGHT] * 3


def test_the_centre_prior_and_the_vocabulary_come_from_training_alone(tmp_path):
    coco = Coco()
    for caption, thing in zip(coco.captions["val"], coco.instances["val"], strict=True):
        caption["caption"], thing["bbox"] = "zebra zebra zebra dog", [0, 0, 40, 20]
    coco.captions["train"][0]["caption"] = "a rare dog"
    info = shard_files(tmp_path, coco.files(), min_count=5).info
    assert info.centre_prior == TOP_RIGHT
    assert info.classes[3 : info.vocabulary] == ["a", "dog"]


def test_masks_of_every_kind(tmp_path):
    pixels = np.zeros((HEIGHT, WIDTH), np.uint8, order="F")
    pixels[:5, 20:] = 1
    size, packed = [HEIGHT, WIDTH], coco_mask.encode(pixels)["counts"].decode()
    coco = Coco()
    masks = [
        [[20, 0, 30, 0, 30, 5, 20, 5], [30, 0, 40, 0, 40, 5, 30, 5]],
        {"size": size, "counts": [400, *[5, 15] * 20]},
        {"size": size, "counts": packed},
    ]
    for thing, mask in zip(coco.instances["val"], masks, strict=True):
        thing["segmentation"] = mask
    shards = shard_files(tmp_path, coco.files())
    found = [evidence_by_word(shards, x, "masks")["dog"] for x in (100, 101, 102)]
    assert found == [[0, 0.5, 0, 0]] * 3


def test_what_is_unusable_is_counted(tmp_path):
    coco = Coco()
    coco.captions["train"][0]["image_id"] = coco.instances["train"][1]["image_id"] = 999
    coco.captions["train"].append({"image_id": 2, "caption": " ... "})
    boxes = [5, 5, 0, 5], [5, 5, 5, -1], [50, 5, 5, 5], [5, 5, float("nan"), 5]
    coco.instances["train"] += [coco.thing(3, 1, box) for box in boxes]
    coco.instances["val"][0]["segmentation"] = [[1, 1, 5, 5], [1, 1, 2, 2, 3, 3], [1, 2, 3]]
    coco.instances["val"][1]["segmentation"] = {"size": [HEIGHT, WIDTH], "counts": [3, 4]}
    coco.instances["val"][2]["segmentation"] = {"size": [HEIGHT, WIDTH], "counts": "34"}
    shards = shard_files(tmp_path, coco.files())
    assert set(shards.info.notes) == {
        "1 caption of unknown images, left out.",
        "1 object of unknown images, left out.",
        "1 empty caption, left out.",
        "1 image with no caption, left out.",
        "1 image with no objects, kept.",
        "4 degenerate boxes, left out.",
        "3 degenerate polygons, left out.",
        "2 degenerate run-length masks, left out.",
    }
    assert np.isnan(evidence_by_word(shards, 100, "masks")["dog"]).all()
    assert evidence_by_word(shards, 100)["dog"] == TOP_RIGHT


def test_no_image_is_in_two_splits(tmp_path):
    coco = Coco()
    coco.images["train"][0]["file_name"] = "100.png"  # a copy of a test image
    coco.images["train"][1]["file_name"] = "101.png"  # only the name of one
    coco.pictures |= {"train2017/100.png": picture(100), "train2017/101.png": picture(1)}
    shards = shard_files(tmp_path, coco.files(), validation_share=0.3)
    ids = {split: sorted(map(int, shards.columns(split)["id"])) for split in shards.splits}
    assert ids["test"] == [100, 101, 102]
    assert sorted(ids["train"] + ids["validation"]) == list(range(1, 10))
    assert len(ids["validation"]) == 3


def zipped(files):
    with zipfile.ZipFile(stream := io.BytesIO(), "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return stream.getvalue()


def as_downloaded(files):
    folders = {name.partition("/")[0] for name in files}
    return {
        f"{x}.zip": zipped({k: v for k, v in files.items() if k.startswith(x)}) for x in folders
    }


def in_one_file_each(files):
    merged = {k: v for k, v in files.items() if k.endswith(".png")}
    for split in ("train", "val"):
        captions, whole = (
            json.loads(files[f"annotations/{kind}_{split}2017.json"])
            for kind in ("captions", "instances")
        )
        whole["annotations"] += captions["annotations"]
        merged[f"{split}2017/_annotations.coco.JSON"] = json.dumps(whole).encode("utf-16")
    return merged


@pytest.mark.parametrize(
    "save",
    [
        as_downloaded,
        in_one_file_each,
        lambda files: files | as_downloaded(files),
        lambda files: {f"my data/{k}": x for k, x in files.items()} | {"my data/._a.json": b"?"},
    ],
)
def test_other_layouts_give_the_same_shards(tmp_path, save):
    files = Coco().files()
    assert (
        shard_files(tmp_path / "a", save(files)).digest == shard_files(tmp_path / "b", files).digest
    )


def set_boxes(coco, box):
    for thing in coco.instances["train"]:
        thing["bbox"] = box


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda x: x.pictures.pop("train2017/3.png"), r"image 3: the image 3\.png is nowhere in"),
        (lambda x: x.pictures.update({"val2017/101.png": b"no"}), r"val2017/101\.png: damaged"),
        (lambda x: x.pictures.update({"val2017/101.png": picture(0, (20, 40))}), "40×20"),
        (lambda x: x.images["val"][1].pop("file_name"), r"images\[1\].file_name: is missing"),
        (
            lambda x: x.instances["val"][2].update(bbox=[1, 2, "a", 4]),
            r"annotations\[2\].bbox\[2\]",
        ),
        (
            lambda x: [y.update(category_id=5) for y in x.instances["val"]],
            "category_id 5 is not among",
        ),
        (lambda x: x.instances["val"].clear(), "has captions, but its split has no boxes"),
        (lambda x: set_boxes(x, [20, 10, 40, 20]), "seem to be two corners"),
        (lambda x: set_boxes(x, [0.1, 0.1, 0.5, 0.5]), "shares of the picture"),
        (lambda x: x.pictures.update({"notes.json": b'{"a": '}), r"notes\.json: damaged JSON"),
        (lambda x: x.captions["val"][0].update(caption="dog " * 1001), "limit of 1,000 words"),
    ],
)
def test_faults_are_named(tmp_path, spoil, message):
    spoil(coco := Coco())
    with pytest.raises(InputError, match=message):
        shard_files(tmp_path, coco.files())
    assert not (tmp_path / "shards/x").exists()
