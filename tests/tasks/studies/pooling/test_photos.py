import io
import tarfile

import numpy as np
import pytest

from photo_files import COLOURS, LAYOUTS, cars, cub, folder
from sdc.tasks.core.errors import InputError
from support import from_preset, make_shards, tar_gz, write_files


def shard(root, files, format="cub", **data):
    write_files(root / "own", files)
    data = {"path": "own", "format": format, "image_size": 16, **data}
    return make_shards(root, from_preset("pooling-shapes", data))


def edited(name, old, new):
    files = cub()
    assert old in files[f"CUB_200_2011/{name}"]
    return files | {f"CUB_200_2011/{name}": files[f"CUB_200_2011/{name}"].replace(old, new, 1)}


@pytest.mark.parametrize("format", LAYOUTS)
def test_each_layout_gives_its_labels_splits_and_boxes(tmp_path, format):
    shards = shard(tmp_path, LAYOUTS[format](), format)
    assert [*map(shards.size, shards.splits)] == [6, 2, 4]
    assert sorted(shards.columns("validation")["label"]) == [0, 1]
    for rows in map(shards.columns, shards.splits):
        colours = [[*COLOURS[shards.info.classes[label]]] for label in rows["label"]]
        assert rows["features"][:, 2, 13].tolist() == colours
        assert rows["features"][:, -1].max() < 60  # no banner
        assert (rows["evidence"] == [0, format != "indoor", 0, 0]).all()
    assert shards.info.notes == ["12 pictures have no box."] * (format == "indoor")


def test_parts_follow_the_crop(tmp_path):
    assert shard(tmp_path, cub()).columns("test")["parts"].tolist() == [[1, -1, 3]] * 4
    rows = shard(tmp_path, cub(), crop="box").columns("test")
    assert rows["parts"].tolist() == [[2, -1, -1]] * 4
    assert not rows["evidence"].any()
    assert (np.ptp(rows["features"], axis=(1, 2)) == 0).all()


def test_an_archive_or_files_saved_on_windows_give_the_same_shards(tmp_path):
    resaved = {
        k: b"\xef\xbb\xbf" + x.replace(b"\n", b" \r\n\r\n") if k.endswith("txt") else x
        for k, x in cub().items()
    }
    forms = cub(), resaved, {"a.tgz": tar_gz(cub())}, cub() | {"a.tgz": tar_gz(cub())}
    assert len({shard(tmp_path / str(n), files).digest for n, files in enumerate(forms)}) == 1
    assert [x.parts[-4] for x in tmp_path.glob("*/.sdc/store/unpacked")] == ["2"]


def test_an_archive_cannot_write_outside_its_folder(tmp_path):
    with pytest.raises(InputError, match=r"a\.tgz: \.\./escaped lies outside it"):
        shard(tmp_path, {"a.tgz": tar_gz({"x": b"", "../escaped": b""})})
    with tarfile.open(fileobj=(stream := io.BytesIO()), mode="w") as tar:
        link = tarfile.TarInfo("link")
        link.type, link.linkname = tarfile.SYMTYPE, str(tmp_path)
        tar.addfile(link)
        tar.addfile(tarfile.TarInfo("link/escaped"))
    shard(tmp_path / "linked", cub() | {"b.tar": stream.getvalue()})
    assert [x.parent.name for x in tmp_path.rglob("escaped")] == ["link"]


def test_a_box_partly_outside_is_clipped_and_counted(tmp_path):
    shards = shard(tmp_path, edited("bounding_boxes.txt", b"12 32 0 32 16", b"12 32 -9 99 25"))
    assert shards.columns("test")["evidence"].tolist() == [[0, 1, 0, 0]] * 4
    assert shards.info.notes == ["1 box reaches outside its picture, and was clipped."]


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        (
            "bounding_boxes.txt",
            b"2 32 0 32 16",
            b"2 32 0 32",
            r"txt, line 2: expected a whole number",
        ),
        ("bounding_boxes.txt", b"2 32", b"2 nan", r"txt, line 2: expected"),
        ("bounding_boxes.txt", b"2 32 0", b"1 31 0", "has two lines for 1"),
        ("classes.txt", b"40", b"41", r"classes\.txt: has no line for 40"),
        ("train_test_split.txt", b"1 1", b"1 2", "image 1 must have 1 to train"),
        ("images.txt", b"3.jpg", b"33.jpg", r"33\.jpg is nowhere"),
    ],
)
def test_a_fault_is_named(tmp_path, name, old, new, message):
    with pytest.raises(InputError, match=message):
        shard(tmp_path, edited(name, old, new))


def test_a_missing_picture_is_never_replaced_by_its_namesake(tmp_path):
    for format, lost in (("cars", "cars_test/00001.jpg"), ("indoor", "Images/red/1.jpg")):
        with pytest.raises(InputError, match=r"1\.jpg is nowhere"):
            shard(
                tmp_path / format, {k: x for k, x in LAYOUTS[format]().items() if k != lost}, format
            )


def test_cars_without_test_labels_is_refused(tmp_path):
    with pytest.raises(
        InputError, match=r"has no cars_test_annos_withlabels\.mat, and .* no classes"
    ):
        shard(tmp_path, {k: x for k, x in cars().items() if "withlabels" not in k}, "cars")


def test_a_box_for_an_unknown_image_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"Did you mean 'train/red/2\.png'"):
        shard(tmp_path, folder() | {"boxes.json": b'{"train/red/2.jpg": [0, 0, 1, 1]}'}, "folder")


def test_among_clutter_the_evidence_and_parts_follow_their_tile(tmp_path):
    shards = shard(tmp_path, cub(), image_size=32, tiles=2)
    rows = shards.columns("test")
    coloured = (
        rows["features"].reshape(-1, 4, 8, 4, 8, 3).mean((2, 4)).max(-1).reshape(-1, 16) > 128
    )
    assert (coloured == (rows["evidence"] == 1)).all()  # so no other tile shows an object
    assert rows["evidence"].sum(1).tolist() == [1] * 4
    assert rows["parts"][:, 0].tolist() == rows["evidence"].argmax(1).tolist()
    assert len({*rows["parts"][:, 0]}) > 1


def test_clutter_needs_boxes(tmp_path):
    with pytest.raises(InputError, match="tiles: no training picture has a box"):
        shard(tmp_path, LAYOUTS["indoor"](), "indoor", tiles=2)
