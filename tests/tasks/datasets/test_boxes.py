"""Conventions of boxes, in each study that reads them, and folders that are not classes."""

import io
import json

import numpy as np
import pytest
from PIL import Image

from coco_files import Coco, evidence_by_word, shard_files
from pair_files import change_experiment
from photo_files import cub, folder, photo
from sdc.tasks.core.errors import InputError
from sdc.tasks.datasets.boxes import around_turned, check_convention
from sdc.tasks.datasets.folder import list_folder
from sdc.tasks.datasets.picture import read_shape, read_with_size
from support import from_preset, make_shards, open_shards, stage_here, write_files


def objects(seed, count=60):
    """Boxes anywhere on pictures of 500×375."""
    corners = np.sort(np.random.default_rng(seed).random((count, 2, 2)), axis=1) * [500, 375]
    return corners[:, 0], corners[:, 1] - corners[:, 0]


@pytest.mark.parametrize("seed", range(10))
def test_a_set_is_passed_in_our_convention_and_named_in_any_other(seed):
    (start, sides), sizes = objects(seed), [(500, 375)] * 60
    ours = np.hstack([start, sides])
    check_convention([*ours, (480, 0, 200, 9), (0, 0, 0, 0)], [*sizes, *sizes[:2]], "file")
    for boxes, cause in [
        (ours / [500, 375, 500, 375], "shares of the picture"),
        (np.hstack([start, start + sides]), "two corners"),
        (np.hstack([start + sides / 2, sides]), "a centre and a size"),
        (ours[:, [1, 0, 3, 2]], "EXIF"),
        (ours * 2, "larger pictures"),
        (ours / [5, 3.75, 5, 3.75], "percentages, or drawn on smaller"),
        (ours * 0, "every box is empty"),
    ]:
        with pytest.raises(InputError, match=f"file: .*{cause}"):
            check_convention(boxes, sizes, "file")


def test_a_turned_box():
    assert around_turned((0, 24, 64, 16), 90) == (24, 0, 16, 64)
    assert around_turned((0, 0, 2, 2), 45) == pytest.approx((1 - 2**0.5,) * 2 + (8**0.5,) * 2)


def shard_photos(root, files, **data):
    write_files(root / "own", files)
    experiment = from_preset("pooling-shapes", {"path": "own", "image_size": 16, **data})
    return stage_here(root, "shard", experiment), open_shards(root, experiment)[0]


@pytest.mark.parametrize(
    ("box", "cause"), [([0.25, 0.25, 0.5, 0.5], "shares"), ([32, 16, 48, 24], "corners")]
)
def test_each_study_names_the_convention(tmp_path, box, cause):
    photos = folder()
    photos["boxes.json"] = json.dumps(dict.fromkeys([*photos][:-1], box)).encode()
    with pytest.raises(InputError, match=rf"boxes\.json: .*{cause}"):
        shard_photos(tmp_path / "pooling", photos, format="folder")
    coco = Coco()
    coco.instances["val"] = [
        coco.thing(x, 18, np.divide(box, 1.6).tolist()) for x in range(100, 103)
    ]
    with pytest.raises(InputError, match=rf"instances_val2017\.json: .*{cause}"):
        shard_files(tmp_path / "captioning", coco.files())
    pairs = [
        {"before": f"{n}.png", "after": f"{n}.png", "captions": "a", "boxes_after": [box]}
        for n in range(9)
    ]
    files = {f"{n}.png": photo(n, "red") for n in range(9)}
    write_files(tmp_path / "own", files | {"pairs.json": json.dumps(pairs).encode()})
    with pytest.raises(InputError, match=rf"pairs\.json: .*{cause}"):
        make_shards(tmp_path, change_experiment())


def test_one_bad_box_among_photographs_is_counted_and_left_out(tmp_path):
    photos = folder()
    boxes = json.loads(photos["boxes.json"])
    boxes |= {"test/red/10.png": [], "test/red/12.png": [99, 99, 5, 5], "gone.png": [0, 0, 9, 9]}
    photos["boxes.json"] = json.dumps(boxes).encode()
    notes, shards = shard_photos(tmp_path, photos, format="folder")
    assert shards.columns("test")["evidence"].any(1).sum() == 2
    assert "2 pictures have no box." in notes
    assert "Left out 1 box of no class's image: gone.png." in notes


def test_one_empty_record_does_not_refuse_a_set_in_cocos_format(tmp_path):
    coco = Coco()
    coco.images["val"][0] |= {"width": None, "height": None}
    coco.instances["val"] += [coco.thing(101, 18, []), coco.thing(102, 999, [0, 0, 5, 5])]
    shards = shard_files(tmp_path, coco.files())
    assert [evidence_by_word(shards, x)["dog"] for x in (100, 101, 102)] == [[0, 1, 0, 0]] * 3
    assert "1 degenerate box, left out." in shards.info.notes


def test_cvats_rotation_turns_the_box(tmp_path):
    coco = Coco()
    coco.instances["val"][0] = coco.thing(100, 18, [0, 5, 20, 10], attributes={"rotation": 90.0})
    assert evidence_by_word(shard_files(tmp_path, coco.files()), 100)["dog"] == [0.5, 0, 0.5, 0]


def on_its_side(kind="JPEG", seed=0):
    """Stored 40×20. Upright it is 20×40, and white at the bottom left."""
    upright = np.full((40, 20), seed, np.uint8)
    upright[20:, :10] = 255
    (exif := Image.Exif())[0x0112] = 6
    Image.fromarray(np.rot90(upright)).save(stream := io.BytesIO(), kind, exif=exif)
    return stream.getvalue()


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF", "WEBP"])
def test_a_header_gives_the_upright_size(tmp_path, kind):
    (file := tmp_path / "a").write_bytes(on_its_side(kind))
    assert read_shape(file) == ((20, 40), True, True)
    assert read_with_size(file, 4)[1] == (20, 40)


@pytest.mark.parametrize(
    ("box", "tool", "cell"),
    [
        ([0, 20, 10, 20], "", 2),  # it fits only the upright picture
        ([20, 10, 20, 10], "", 3),  # only the stored one
        ([0, 0, 10, 20], "Label Studio", 0),
        ([0, 0, 10, 20], "", None),
    ],
)
def test_a_turned_picture_stands_as_its_boxes_were_drawn(tmp_path, box, tool, cell):
    coco = Coco()
    coco.pictures |= {f"val2017/{x}.png": on_its_side(seed=x - 100) for x in range(100, 103)}
    coco.instances["val"] = [coco.thing(x, 18, box) for x in range(100, 103)]
    files, name = coco.files(), "annotations/instances_val2017.json"
    files[name] = json.dumps(json.loads(files[name]) | {"info": {"contributor": tool}}).encode()
    if cell is None:
        with pytest.raises(InputError, match=r"3 pictures, such as 100\.png, have an EXIF tag"):
            shard_files(tmp_path, files)
        return
    shards = shard_files(tmp_path, files)
    assert evidence_by_word(shards, 100)["dog"] == np.eye(4)[cell].tolist()
    quarters = shards.columns("test")["picture"][0].reshape(2, 8, 2, 8, 3).mean((1, 3, 4))
    assert quarters.argmax() == (cell or 2)


def test_a_set_in_which_no_word_can_be_scored_stops_before_training(tmp_path):
    coco = Coco()
    coco.captions["train"] = [{"image_id": x, "caption": "A chess piece."} for x in range(10)]
    with pytest.raises(InputError, match=r"no word can be scored.*data\.words"):
        shard_files(tmp_path, coco.files())


@pytest.mark.parametrize(
    ("folders", "outcome"),
    [
        (["train", "valid", "test"], "are splits, and there are no class folders"),
        (["train2017", "val2017"], "are splits"),
        (["images/train", "images/val"], "are splits"),
        (["train/images", "valid/images"], "images: is no class, but part of a set for detection"),
        (["train/a/images", "train/b/images", "val/images"], "labelled by a list"),
        (["images/a", "images/b", "segmentations/a"], "is no class"),
        (["VOC2012/JPEGImages", "VOC2012/SegmentationClass"], "Pascal VOC's layout"),
        (["train", "car"], ("car", "train")),
        (["freight train", "blood test"], ("blood test", "freight train")),
        (["seg_train/seg_train/a", "seg_train/seg_train/b", "seg_test/seg_test/a"], ("a", "b")),
        (["train/a/images", "train/b/images"], ("a", "b")),
    ],
)
def test_folders_are_classes_only_if_they_are(tmp_path, folders, outcome):
    write_files(tmp_path, {f"{x}/1.png": b"" for x in folders})
    if isinstance(outcome, tuple):
        assert list_folder(tmp_path).classes == outcome
    else:
        with pytest.raises(InputError, match=outcome):
            list_folder(tmp_path)


@pytest.mark.parametrize("seed", range(4))
def test_a_cut_keeps_every_class_and_their_proportions(tmp_path, seed):
    sizes = {"a": 40, "b": 20, "c": 4, "d": 4}
    labels = [name for name, size in sizes.items() for _ in range(size)]
    files = {f"{name}/{n}.png": photo(n, "red") for n, name in enumerate(labels)}
    _, shards = shard_photos(tmp_path, files, format="folder", train=11, test=4, seed=seed)
    assert np.bincount(shards.columns("train")["label"]).tolist() == [6, 3, 1, 1]
    assert np.bincount(shards.columns("test")["label"]).tolist() == [1] * 4


def test_named_classes_give_the_same_data_from_a_larger_set(tmp_path):
    few, more = cub(), cub()
    extra = {"images": "13 c/13.jpg", "classes": "1 c", "image_class_labels": "13 1"}
    for name, line in (
        extra | {"train_test_split": "13 1", "bounding_boxes": "13 0 0 9 9"}
    ).items():
        more[f"CUB_200_2011/{name}.txt"] = f"{line}\n".encode() + few[f"CUB_200_2011/{name}.txt"]
    more["CUB_200_2011/images/c/13.jpg"] = photo(13, "red")
    _, chosen = shard_photos(tmp_path / "more", more, classes=["red", "blue"])
    assert chosen.tables == shard_photos(tmp_path / "few", few)[1].tables
    with pytest.raises(InputError, match="unknown class 'blu'"):
        shard_photos(tmp_path / "more", more, classes=["red", "blu"])
