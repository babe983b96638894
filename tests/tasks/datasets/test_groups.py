import io
from contextlib import ExitStack

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from sdc.tasks.core.errors import InputError
from sdc.tasks.datasets import marked_pictures
from sdc.tasks.datasets.maps.examples import FileOptions, open_examples
from sdc.tasks.datasets.maps.groups import given_groups
from sdc.tasks.datasets.picture_rows import in_memory

SHAPES = marked_pictures.drawn_shapes()
NAMES = ["cat/a.jpg", "cat/b.jpg", "dog/c.jpg"]


def checked(rows):
    return marked_pictures.readable(in_memory(rows), lambda *_: None)


def as_jpeg(picture):
    Image.fromarray(picture).save(file := io.BytesIO(), "JPEG")
    return Image.open(file)


def test_four_pictures_copied_ten_times_are_four_groups():
    pictures = checked([SHAPES.read(n % 4) for n in range(40)])
    assert pictures.groups.tolist() == [0, 1, 2, 3] * 10
    assert pictures.notes == [
        "36 examples repeat another's picture. The first is 4, as 0.",
        "The 40 examples are 4 groups, and a group counts as one sample.",
    ]
    assert pictures.part([6, 3, 10], "").groups.tolist() == [0, 1, 0]


def test_reencoded_and_resized_copies_are_found_and_distinct_shapes_are_not():
    rows = [SHAPES.read(n) for n in range(128)]
    rows += [(as_jpeg(x), mask) for x, mask in rows[:4]]
    rows += [(Image.fromarray(x).resize((100, 150)), mask) for x, mask in rows[4:8]]
    assert checked(rows).groups.tolist() == [*range(128), *range(8)]


def test_a_small_mark_on_one_background_makes_another_picture():
    rows, background = [], SHAPES.read(0)[0]
    for row in range(0, 200, 40):
        mask = np.zeros((224, 224), bool)
        mask[row : row + 2, :2] = True
        rows.append((np.where(mask[..., None], 90, background).astype(np.uint8), mask))
    assert checked(rows).groups.tolist() == [0, 1, 2, 3, 4]
    assert checked([(background, mask) for _, mask in rows]).groups.tolist() == [0] * 5


@pytest.mark.parametrize(
    "text",
    [
        "name,group\nc,Zoë\na,7\nb,Zoë\nother,1\n",
        "\ufeffPatients\r\n\r\nGroup;Name;age\r\n7;cat/a.jpg;3\r\nx;cat/b.jpg;\r\nx;dog/c.jpg;\r\n",
    ],
)
def test_groups_come_from_a_table_a_mapping_or_a_sequence(tmp_path, text):
    (tmp_path / "groups.csv").write_bytes(text.encode())
    mapping = {"c.png": 1, "b.png": 1, "a.png": "x"}
    for groups in (tmp_path / "groups.csv", mapping, pd.Series(mapping), np.array([9, 4, 4])):
        assert given_groups(groups, NAMES).tolist() == [0, 1, 1]


@pytest.mark.parametrize(
    ("groups", "cause"),
    [
        (b"name,group\na,1\nb,1\n", "has no group for dog/c.jpg"),
        (b"name,group\na,1\nb,\nc,2\n", "the group of cat/b.jpg is empty"),
        (b"name,group\na,1\na,2\n", "line 3: gives a a second group"),
        (b"a,1\nb,1\nc,2\n", "no line is a header with name and group"),
        (b"name,group\na,Zo\xeb\n", "not UTF-8"),
        ("missing.csv", "missing.csv: No such file"),
        ([1, 2], "has 2 values for 3 examples"),
        (3, "must be a sequence"),
    ],
)
def test_groups_that_do_not_fit_are_refused(tmp_path, groups, cause):
    if isinstance(content := groups, bytes):
        (groups := tmp_path / "groups.csv").write_bytes(content)
    with pytest.raises(InputError, match=cause):
        given_groups(groups, NAMES)


def groups_of(maps, masks, **reading):
    with ExitStack() as stack:
        return open_examples([maps], masks, FileOptions(**reading), stack).groups.tolist()


def test_without_pictures_only_detailed_maps_show_a_copy():
    maps, masks = np.random.default_rng(0).random((3, 7, 7)), np.eye(49)[:3].reshape(3, 7, 7)
    twice = [0, 1, 2, 0, 1, 2]
    assert groups_of(maps[twice], masks[twice]) == twice
    assert groups_of(maps[twice], masks[twice], groups=[*"abbcde"]) == [0, 1, 1, 0, 1, 1]
    blob = np.exp(-(np.mgrid[:7, :7] ** 2).sum(0) / 9)
    for alike in (masks[twice], np.ones((6, 7, 7)), maps[[0] * 6]):
        assert groups_of(alike, masks[twice]) == [*range(6)]
    assert groups_of(np.array([blob] * 6), masks[[0] * 6]) == [*range(6)]


def test_with_pictures_copies_are_found_whatever_their_maps(tmp_path):
    for name, example in zip("abcd", (0, 1, 0, 2), strict=True):
        Image.fromarray(SHAPES.read(example)[0]).save(tmp_path / f"{name}.png")
    maps, masks = np.random.default_rng(0).random((4, 7, 7)), np.eye(49)[:4].reshape(4, 7, 7)
    assert groups_of(maps, masks, images=tmp_path) == [0, 1, 0, 2]
    named = {"a": 1, "b": 2, "c": 3, "d": 2}
    assert groups_of(maps, masks, images=tmp_path, groups=named) == [0, 1, 0, 1]
