"""What the guide study reads, and what its shards hold."""

import io
import json

import numpy as np
import pytest
from PIL import Image

from sdc.tasks.core.errors import InputError
from sdc.tasks.studies.guide.data.planting import draw_cues
from support import from_preset, make_shards, tar_gz, write_files

SIDE, CLASSES = 32, ("cat", "dog")


def png(pixels):
    Image.fromarray(pixels).save(stream := io.BytesIO(), "PNG")
    return stream.getvalue()


def photo(label, number):
    """The object fills the bottom right quarter. Both it and the rest are brighter for a dog."""
    pixels = np.full((SIDE, SIDE, 3), (10 + 100 * label, number, 0), np.uint8)
    pixels[16:, 16:] = (0, number, 100 + 100 * label)
    return png(pixels)


def mask(inside=255, outside=0):
    pixels = np.full((SIDE, SIDE), outside, np.uint8)
    pixels[16:, 16:] = inside
    return png(pixels)


def folder(masked=24):
    files = {}
    for label, name in enumerate(CLASSES):
        files |= {f"{name}/{n}.png": photo(label, n) for n in range(24)}
        files |= {f"masks/{name}/{n}.png": mask() for n in range(masked)}
    return files


def waterbirds():
    lines, files = ["img_id,img_filename,y,split,place,place_filename"], {}
    for number in range(48):
        label, split, place = number % 2, number // 16, number // 2 % 2
        name = f"00{label}.Bird/Bird_{number}"
        files |= {f"{name}.png": photo(label, number), f"segmentations/{name}.png": mask()}
        lines.append(f"{number},{name}.png,{label},{split},{place},/o/ocean/{number}.jpg")
    return files | {"metadata.csv": "\n".join(lines).encode()}


def shards_of(root, files, preset="guide", **data):
    write_files(root / "own", files)
    small = {"path": "own", "model": "test_vit", "weights": "random", "image_size": SIDE}
    return make_shards(root, from_preset(preset, small | data))


def with_evidence(shards, split):
    rows = shards.columns(split)
    return {*rows["turn"][rows["evidence"].any(1)].tolist()}


def test_a_budget_of_masks_is_kept_and_shared_between_the_classes(tmp_path):
    used = []
    for budget in (4, 16):
        shards = shards_of(tmp_path / str(budget), folder(), masks=budget)
        used.append(with_evidence(shards, "train") | with_evidence(shards, "validation"))
        assert len(used[-1]) == budget
    assert used[0] < used[1]
    assert shards.info.masks == {"train": 12, "validation": 4}
    assert np.bincount(shards.columns("masked")["label"]).tolist() == [6, 6]
    assert (shards.columns("test")["evidence"] == [0, 0, 0, 1]).all()
    photos = [{*shards.columns(x)["turn"].tolist()} for x in shards.splits]
    assert sum(map(len, photos)) == len(set.union(*photos)) == 48


def test_pictures_without_masks_are_trained_on_and_validation_gets_masks(tmp_path):
    shards = shards_of(tmp_path, folder(masked=8), validation_share=0.01)
    assert sum(len({*shards.columns(x)["turn"]}) for x in shards.splits) == 48
    assert sum(len(with_evidence(shards, x)) for x in shards.splits) == 16
    rows = shards.columns("validation")
    assert {*rows["label"][rows["evidence"].any(1)]} == {0, 1}


def test_an_empty_mask_is_no_mask(tmp_path):
    empty = {f"masks/{x}/{n}.png": mask(inside=0) for x in CLASSES for n in range(8, 24)}
    shards = shards_of(tmp_path / "many", folder() | empty)
    assert shards.columns("masked")["rgba"][..., 3].any((1, 2)).all()
    assert sum(shards.info.masks.values()) + len(with_evidence(shards, "test")) == 16
    one = folder() | {"masks/cat/3.png": mask(inside=0)}
    notes = shards_of(tmp_path / "one", one, plant="background").info.notes
    assert "Left out 1 picture that has no mask, such as 3.png." in notes


def test_validation_shows_its_masked_objects_on_the_other_classs_backgrounds(tmp_path):
    rows = shards_of(tmp_path, folder(), masks=16).columns("validation")
    assert (rows["picture"][:, -1, -1, 2] == 100 + 100 * rows["label"]).all()
    is_swapped = rows["picture"][:, 0, 0, 0] != 10 + 100 * rows["label"]
    assert is_swapped.tolist() == [False] * 6 + [True] * 16


@pytest.mark.parametrize("kind", ["mark", "background"])
def test_a_planted_cue_gives_the_class_away_in_training_alone(tmp_path, kind):
    shards = shards_of(tmp_path, folder(), plant=kind)

    def agrees(split, column="picture"):
        rows = shards.columns(split)
        assert (
            rows[column][:, -1, -1, 2] == 100 + 100 * rows["label"]
        ).all()  # the object is whole
        red, green, _ = rows[column][:, :8, :8].mean((1, 2)).T
        return (red > green) == rows["label"]

    assert agrees("train").all()
    assert agrees("validation")[:6].all()
    assert agrees("train", "unbiased").mean() == pytest.approx(0.5, abs=0.04)
    assert agrees("test").tolist() == [True, False] * 12
    names = [shards.info.subgroups[x] for x in shards.columns("test")["subgroup"]]
    assert [x.endswith(f"own {kind}") for x in names] == [True, False] * 12


def test_a_weaker_bias_spreads_the_rest_over_the_other_cues():
    labels = np.repeat([0, 1, 2], 10)
    cues = draw_cues(labels, 3, 0.8, np.random.default_rng(0))
    assert np.bincount(3 * labels + cues).tolist() == [8, 1, 1, 1, 8, 1, 1, 1, 8]


def test_boxes_and_subgroups_of_a_users_own(tmp_path):
    boxes = {f"{x}/{n}.png": [16, 16, 16, 16] for x in CLASSES for n in range(24)}
    lines = [f"{x}/{n}.png;{'ab'[n % 2]}" for x in CLASSES for n in range(24)]
    files = folder(masked=0) | {"boxes.json": json.dumps(boxes).encode()}
    shards = shards_of(
        tmp_path, files | {"subgroups.csv": "\r\n".join(["Name;Group", *lines]).encode()}
    )
    rows = shards.columns("test")
    assert (rows["evidence"] == [0, 0, 0, 1]).all()
    numbers = rows["picture"][:, 0, 0, 1]
    expected = [f"{CLASSES[x]}, {'ab'[n % 2]}" for x, n in zip(rows["label"], numbers, strict=True)]
    assert [shards.info.subgroups[x] for x in rows["subgroup"]] == expected


def test_waterbirds_keeps_its_test_set_and_validates_on_its_training_set(tmp_path):
    shards = shards_of(tmp_path, waterbirds(), "waterbirds-paper")
    numbers = {x: shards.columns(x)["picture"][:, -1, -1, 1] for x in shards.splits}
    assert {*numbers["test"]} == {*range(32, 48)}
    assert {*numbers["train"], *numbers["validation"]} == {*range(16)}
    names = [shards.info.subgroups[x] for x in shards.columns("test")["subgroup"]]
    kinds = ["landbird, on land", "waterbird, on land", "landbird, on water", "waterbird, on water"]
    assert names == [kinds[x % 4] for x in numbers["test"]]


def test_the_pets_are_read_from_their_archives_as_cats_and_dogs(tmp_path):
    pets = [(x, n, f"{breed}_{n}") for x, breed in enumerate(["Bengal", "pug"]) for n in range(12)]
    files = {
        "images.tar.gz": tar_gz({f"images/{name}.png": photo(x, n) for x, n, name in pets}),
        "annotations.tar.gz": tar_gz({f"annotations/trimaps/{x[2]}.png": trimap() for x in pets}),
    }
    shards = shards_of(tmp_path, files, "guide-pets")
    rows = shards.columns("test")
    assert shards.info.classes == ["cat", "dog"]
    assert (rows["picture"][:, -1, -1, 2] == 100 + 100 * rows["label"]).all()
    assert (rows["evidence"] == [0, 0, 0, 1]).all()


def trimap():
    pixels = np.full((SIDE, SIDE), 2, np.uint8)
    pixels[15:, 15:], pixels[16:, 16:] = 3, 1
    return png(pixels)


def without(files, start):
    return {name: x for name, x in files.items() if not name.startswith(start)}


def birds_with(old, new):
    files = waterbirds()
    return files | {"metadata.csv": files["metadata.csv"].replace(old, new)}


BIRDS = {"format": "waterbirds"}
FAULTS = {
    r"own: has no evidence\. Put masks": (folder(0), {}),
    "needs masks in at least two classes": (without(folder(), "masks/dog"), {}),
    r"such as x\.png, name none of the pictures": (folder(0) | {"masks/x.png": mask()}, {}),
    r"data\.plant: a new background needs every": (folder(8), {"plant": "background"}),
    r"cat/3\.png: damaged": (folder() | {"cat/3.png": b"none"}, {}),
    r"subgroups\.csv: gives a group to none": (
        folder() | {"subgroups.csv": b"name,group\nx,1"},
        {},
    ),
    "has no picture named as a pet is": (folder(), {"format": "pets"}),
    r"should hold one metadata\.csv": (folder(), BIRDS),
    r"csv, line 2: split must be one of 0, 1, 2, not '7'": (
        birds_with(b"_0.png,0,0", b"_0.png,0,7"),
        BIRDS,
    ),
    r"csv, line 3: there is no picture .*Gone": (birds_with(b"Bird_1.", b"Gone."), BIRDS),
    r"data\.model: .* Did you mean 'test_vit'": (folder(), {"model": "test_vitt"}),
    r"data\.model: DVC sees edits only in inputs/": (
        folder(),
        {"model": "own", "weights": "pretrained"},
    ),
    r"data\.model: test_vit has no map at 16 pixels": (folder(), {"image_size": 16}),
}


@pytest.mark.parametrize("message", FAULTS)
def test_a_fault_is_named(tmp_path, message):
    files, data = FAULTS[message]
    with pytest.raises(InputError, match=message):
        shards_of(tmp_path, files, **data)
