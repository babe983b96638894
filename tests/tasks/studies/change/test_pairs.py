import json

import numpy as np
import pytest

from coco_files import Coco
from pair_files import as_files, clevr_documents, clevr_files, own_files, own_pairs, shard_pairs
from sdc.tasks.core.errors import InputError
from sdc.tasks.core.settings import SettingError
from sdc.tasks.datasets.text import Phrases, decode_words, tokenise
from sdc.tasks.studies.change.data.drawn import Recipe, random_story
from sdc.tasks.studies.change.data.kinds import KIND_PHRASES, KINDS
from support import from_preset

TOP_RIGHT, NOWHERE = [[0, 1, 0, 0]] * 2, [[0, 0, 0, 0]] * 2
STILL = {"camera_shift": 0, "light": 0, "two_changes": 0.3, "tiny_objects": 0.2}


def told_from(before, after):
    """The clauses that are true of two scenes, in which no two objects share a shape."""
    old, new = ({x.shape: x for x in scene} for scene in (before, after))
    clauses = {f"the {new[x].colour} {x} appeared" for x in new.keys() - old.keys()}
    for shape, was in old.items():
        name, now = f"the {was.colour} {shape}", new.get(shape)
        if now is None:
            clauses.add(f"{name} disappeared")
            continue
        differences = {
            f"turned {now.colour}": now.colour != was.colour,
            f"became {now.material}": now.material != was.material,
            "moved": now.centre_xy != was.centre_xy,
        }
        clauses |= {f"{name} {verb}" for verb, holds in differences.items() if holds}
    return clauses


def test_each_drawn_caption_is_true_of_its_pair():
    random, kinds = np.random.default_rng(0), set()
    for _ in range(300):
        story = random_story(Recipe(**STILL), random)
        assert set(story.caption.split(" and ")) == told_from(story.before, story.after)
        assert not any(x.touches(y) for n, x in enumerate(story.after) for y in story.after[:n])
        kinds.add(tuple(change.kind for change in story.changes))
    assert len(kinds) > 10
    assert {(kind,) for kind in KINDS[1:]} < kinds


def drawn(root, **recipe):
    files = {"recipe.json": json.dumps({"version": 1, **STILL, **recipe}).encode()}
    return shard_pairs(root, files, format="drawn", image_size=48, train=30, validation=5, test=30)


def test_drawn_pixels_differ_only_under_the_evidence_but_for_the_distractors(tmp_path):
    shards = drawn(tmp_path / "still")
    assert shards.info.notes == []
    rows = shards.columns("test")
    difference = np.abs(np.diff(rows["features"].astype(int), axis=1))[:, 0].max(-1)
    differs = difference.reshape(-1, 6, 8, 6, 8).max((2, 4)).reshape(-1, 36) > 50
    assert not (differs & ~rows["evidence"].any(1)).any()
    assert difference.any((1, 2)).tolist() == [True, False] * 30
    assert not np.array_equal(rows["features"], shards.columns("train")["features"])
    shaken = drawn(tmp_path / "shaken", camera_shift=0.04, light=0.15).columns("test")["features"]
    assert (shaken[:, 0] != shaken[:, 1]).any((1, 2, 3)).all()


@pytest.mark.parametrize(
    ("caption", "kinds"),
    [
        ("the shiny cube changed to red", ["colour"]),
        ("the red cube changed to shiny", ["material"]),
        ("the ball changed its location", ["move"]),
        ("a block the same size as the ball has been newly placed", ["add"]),
        ("nothing has changed", ["none"]),
        ("the star turned red and the cross disappeared", ["colour", "drop"]),
        ("the red cube", []),
    ],
)
def test_kinds_are_read_from_captions(caption, kinds):
    assert [KINDS[x] for x in Phrases(KIND_PHRASES).link(tokenise(caption)) if x >= 0] == kinds


def test_an_object_is_painted_out_of_a_photograph_and_so_is_background(tmp_path):
    coco = Coco()
    for thing in (*coco.instances["train"], *coco.instances["val"]):
        thing["bbox"] = [30, 0, 10, 5]
    shards = shard_pairs(tmp_path, coco.files(), format="coco")
    rows = shards.columns("train")
    for words, evidence, pixels in zip(
        rows["words"], rows["evidence"], rows["features"], strict=True
    ):
        [caption] = decode_words(words[0], shards.info.classes)
        first, second = (x / x[12:, :4].mean() for x in pixels.astype(float))  # of equal light
        assert np.abs(first - second).max() > 0.2
        if caption[1] == "dog":
            assert evidence.tolist() == [[0, 0.25, 0, 0]] * 2
            assert np.abs(first - second)[4:].mean() < 0.03
        else:
            assert (caption, evidence.tolist()) == (("there", "is", "no", "change"), NOWHERE)
    assert rows["kinds"][:, 0].mean() == 0.5


def test_more_paintings_add_training_pairs_and_leave_the_held_out_ones(tmp_path):
    coco = Coco()
    for thing in (*coco.instances["train"], *coco.instances["val"]):
        thing["bbox"] = [30, 0, 10, 5]
    once, thrice = (
        shard_pairs(tmp_path / str(count), coco.files(), format="coco", paintings=count)
        for count in (1, 3)
    )
    rows = thrice.columns("train")
    assert len({*rows["id"]}) == 3 * once.size("train")
    assert len(np.unique(rows["features"], axis=0)) > 2 * once.size("train")
    for split in ("validation", "test"):
        for name in ("id", "features", "evidence", "kinds"):  # words are numbered by their counts
            np.testing.assert_equal(thrice.columns(split)[name], once.columns(split)[name])


def test_own_pairs_are_split_by_scene_and_mark_both_pictures(tmp_path):
    shards = shard_pairs(tmp_path, own_files(own_pairs()))
    for split in shards.splits:
        rows = shards.columns(split)
        scenes = rows["id"].astype(int) // 2
        assert scenes[::2].tolist() == scenes[1::2].tolist()
        assert rows["evidence"].tolist() == [TOP_RIGHT, NOWHERE] * (len(scenes) // 2)
        assert rows["located"].all()


def test_a_change_without_a_box_is_not_taken_for_no_change(tmp_path):
    pairs = [{**pair, "split": "Val" if n < 2 else "train"} for n, pair in enumerate(own_pairs())]
    del pairs[0]["boxes_after"]
    assert shard_pairs(tmp_path, own_files(pairs)).columns("test")["located"].tolist() == [
        False,
        True,
    ]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"box_after": [[1, 1, 5, 5]]}, r"\[2\]\.box_after: is no known key"),
        ({"kinds": "resize"}, r"\[2\]\.kinds\[0\]: should be 'none', 'colour'"),
        ({"kinds": "none"}, r"\[2\]: has the kind none, and also a change"),
        ({"split": "test"}, r"\[2\]: give every pair a split, or none"),
    ],
)
def test_a_faulty_pair_is_named(tmp_path, change, message):
    pairs = own_pairs()
    pairs[2] |= change
    with pytest.raises(InputError, match=rf"pairs\.json: {message}"):
        shard_pairs(tmp_path, own_files(pairs))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"after": "lost.png"}, r"\[2\]: the image lost\.png is nowhere"),
        ({"after": "cut.png"}, r"cut\.png: cannot be read"),
        ({"captions": " . "}, r"\[2\]: has no caption"),
        ({"captions": None}, r"\[2\]: has no caption"),
        ({"captions": "a " * 101}, r"\[2\]: is over the limit"),
    ],
)
def test_one_unusable_pair_is_left_out_and_more_stop_the_run(tmp_path, change, message):
    pairs = own_pairs()
    cut = {"cut.png": own_files(pairs)[pairs[0]["after"]][:60]}
    pairs[2] |= change
    pairs[4] |= {"captions": ["", "a cup appeared"]}
    shards = shard_pairs(tmp_path / "one", own_files(pairs) | cut)
    kept = sorted(int(x) for split in shards.splits for x in shards.columns(split)["id"])
    assert kept == [x for x in range(len(pairs)) if x != 2]
    assert shards.info.notes[:2] == [
        "1 empty caption, left out.",
        "1 pair without a usable caption or picture, left out. The first is [2].",
    ]
    pairs[6] |= change
    with pytest.raises(InputError, match=message):
        shard_pairs(tmp_path / "two", own_files(pairs) | cut)


@pytest.mark.parametrize("box", [[45, 0, 5, 5], [0.1, 0.1, 0.5, 0.5]])
def test_one_box_that_covers_nothing_is_counted_and_left_out(tmp_path, box):
    pairs = own_pairs()
    pairs[2] |= {"boxes_after": [box]}
    assert "1 degenerate box, left out." in shard_pairs(tmp_path, own_files(pairs)).info.notes


def test_no_picture_is_in_two_splits(tmp_path):
    pairs = [{**pair, "split": "train" if n else "test"} for n, pair in enumerate(own_pairs())]
    with pytest.raises(InputError, match=r"\[1\]: 0\.png is also in \[0\], of another split"):
        shard_pairs(tmp_path, own_files(pairs))


def test_clevr_change(tmp_path):
    documents = clevr_documents()
    documents["change_captions_with_bbox.json"]["4"]["bbox_before"] = [41, 0, 5, 5]
    shards = shard_pairs(tmp_path, clevr_files(documents), format="clevr-change")
    rows = shards.columns("test")
    assert rows["id"].tolist() == ["5-semantic", "5-nonsemantic"]
    assert [KINDS[x] for x in rows["kinds"].argmax(1)] == ["drop", "none"]
    assert rows["evidence"].tolist() == [TOP_RIGHT, NOWHERE]
    assert np.array_equal(*rows["features"][:, 0])
    assert shards.columns("validation")["located"].tolist() == [False, True]
    assert shards.info.notes == ["1 box of scene 4 lies outside its picture, left out."]


def test_clevr_change_without_its_boxes_refuses_supervision(tmp_path):
    documents = clevr_documents()
    del documents["change_captions_with_bbox.json"]
    info = shard_pairs(tmp_path, clevr_files(documents), format="clevr-change").info
    with pytest.raises(SettingError, match=r"Put change_captions_with_bbox\.json in data/clevr"):
        from_preset("change-paper").on(info)
    assert from_preset("change-paper", variants="MHSA").on(info).train.variants == ("MHSA",)


def test_spot_the_diffs_real_captions(tmp_path, real_data):
    test = json.loads((real_data / "spot-the-diff/test.json").read_text())
    documents = {"test.json": test} | {
        f"{split}.json": [{"img_id": split, "sentences": ["a car left"]}]
        for split in ("train", "val")
    }
    ids = {entry["img_id"] for document in documents.values() for entry in document}
    [content] = as_files({}, ["x"]).values()
    pictures = {f"resized_images/{x}{end}.png": content for x in ids for end in ("", "_2")}
    shards = shard_pairs(tmp_path, as_files(documents, []) | pictures, format="spot-the-diff")
    rows = shards.columns("test")
    assert (rows["words"][:, :, 0] > 0).sum() == sum(len(x["sentences"]) for x in test) - 7
    assert len(rows["id"]) == len({x["img_id"] for x in test if any(map(tokenise, x["sentences"]))})
    assert not rows["located"].any()
    assert shards.info.notes == ["7 empty captions in test.json, left out."]
