"""A user's pictures, with their masks or outlines, are read as they were meant or are refused."""

import io
import json
import os
from contextlib import ExitStack

import numpy as np
import pandas as pd
import pytest
from PIL import ExifTags, Image
from pycocotools import mask as coco_mask

from sdc.tasks.core.errors import InputError
from sdc.tasks.datasets.maps import read_maps
from sdc.tasks.datasets.maps.examples import FileOptions, open_evidence, open_examples
from sdc.tasks.datasets.marked_pictures import open_folders, readable
from sdc.tasks.datasets.picture_rows import in_memory
from support import write_files

MASK = np.zeros((40, 60), np.uint8)
MASK[5:20, 30:55] = 255
TURNS = {3: lambda x: x[::-1, ::-1], 6: np.rot90}  # a tag, and how such a picture is stored


def saved(pixels, turn=None):
    exif = Image.Exif()
    exif.update({ExifTags.Base.Orientation: turn} if turn else {})
    Image.fromarray(np.ascontiguousarray(pixels)).save(file := io.BytesIO(), "PNG", exif=exif)
    return file.getvalue()


def photo(seed):
    """It is bright where the mask is."""
    return np.random.default_rng(seed).integers(99, size=MASK.shape, dtype=np.uint8) | MASK


def files(count=4):
    return {f"photos/{'ab'[n % 2]}/{n}.png": saved(photo(n)) for n in range(count)} | {
        f"masks/{n}.png": saved(MASK) for n in range(count)
    }


def opened(folder, contents):
    write_files(folder, contents)
    return readable(open_folders([folder], None, (), False), lambda *_: None)


def assert_fits(pictures):
    for picture, mask in map(pictures.read, range(len(pictures.names))):
        assert ((picture[..., 0] == 255) == (mask > 0.5)).all()


@pytest.mark.parametrize(
    "save",
    [
        lambda x: saved(TURNS[6](x), 6),
        lambda x: saved(TURNS[3](x), 3),
        lambda x: saved(x.astype(np.uint16) * 257),
    ],
)
def test_a_pil_image_is_read_as_its_file_is(tmp_path, save):
    pairs = [(save(photo(n)), save(MASK)) for n in range(4)]
    contents = {f"{k}/{n}.png": x for n in range(4) for k, x in zip("pm", pairs[n], strict=True)}
    in_folder = opened(tmp_path, {k.replace("m/", "masks/"): x for k, x in contents.items()})
    held = in_memory([[Image.open(io.BytesIO(x)) for x in pair] for pair in pairs])
    stored = in_memory(pd.DataFrame([{"image": {"bytes": x}, "mask": y} for x, y in pairs]))
    for pictures in (in_folder, held, stored):
        assert (pictures.read(2)[0] == photo(2)[..., None]).all()
        assert (pictures.read(2)[1] == MASK / 255).all()


def test_a_mask_follows_a_quarter_turn_by_its_shape_and_a_half_turn_is_noted(tmp_path):
    turned = {f"photos/{'ab'[n]}/{n}.png": saved(TURNS[6](photo(n)), 6) for n in (0, 1)}
    pictures = opened(tmp_path, files() | turned | {"masks/1.png": saved(TURNS[6](MASK))})
    assert_fits(pictures)
    assert "EXIF" not in " ".join(pictures.notes)
    pictures = opened(tmp_path, {"photos/a/2.png": saved(TURNS[3](photo(2)), 3)})
    assert_fits(pictures)
    assert "1 picture has an EXIF tag" in pictures.notes[-1]
    assert pictures.notes[-1].endswith("drawn upright. The first is photos/a/2.png.")


@pytest.mark.parametrize(("odd", "cause"), [(MASK.T, "on its side"), (MASK[:, 10:50], "cropped")])
def test_a_mask_of_another_shape_is_refused_everywhere(tmp_path, odd, cause):
    pictures = opened(tmp_path, files(5) | {"masks/2.png": saved(odd)})
    assert len(pictures.names) == 4
    assert cause in pictures.notes[-1]
    reading = FileOptions(images=tmp_path / "photos")
    with pytest.raises(InputError, match=rf"2\.png: is 40×60.*{cause}"), ExitStack() as stack:
        open_examples([np.ones((5, 7, 7))], tmp_path / "masks", reading, stack)
    rows = [(np.zeros((3, 40, 60)), x > 0) for x in (MASK, MASK, odd, MASK)]
    with pytest.raises(InputError, match=rf"examples\[2\].*{cause}"):
        in_memory(rows).read(2)


def test_masks_that_were_all_brought_to_one_size_are_stretched_with_a_note(tmp_path):
    square = {f"masks/{n}.png": saved(MASK.repeat(3, 0).repeat(2, 1)) for n in range(4)}
    pictures = opened(tmp_path, files() | square)
    assert_fits(pictures)
    assert "4 pictures have evidence of another aspect ratio" in pictures.notes[-1]


def test_trimaps_do_not_make_a_set_oxfords_pets(tmp_path):
    trimap = 2 - MASK // 255
    trimap[0] = 3
    own = {f"photos/{'ab'[n % 2]}/scan_{n}.png": saved(photo(n)) for n in range(4)}
    pictures = opened(tmp_path, own | {f"trimaps/scan_{n}.png": saved(trimap) for n in range(4)})
    assert (pictures.labels, pictures.nouns) == ([*"abab"], None)


def test_one_damaged_file_of_evidence_in_24_is_left_out(tmp_path):
    pictures = opened(tmp_path / "a", files(24) | {"masks/0.png": saved(MASK)[:70]})
    assert len(pictures.names) == 23
    yolo = {f"labels/{n}.txt": b"0 .5 .5 .2" + b" .2" * (n != 7) for n in range(24)}
    photos = {k: x for k, x in files(24).items() if "masks" not in k}
    pictures = opened(tmp_path / "b", photos | yolo)
    assert len(pictures.names) == 23
    assert "7.txt, line 1" in pictures.notes[-1]


TRIANGLE = [10, 4, 50, 4, 10, 36]  # 40 by 32, so it covers 640 of the picture's 2,400 pixels
_Y, _X = np.indices((40, 60)) + 0.5
_PIXELS = np.asfortranarray((_X > 10) & (_Y > 4) & ((_X - 10) / 40 + (_Y - 4) / 32 < 1), np.uint8)
_EDGES = np.flatnonzero(np.diff(_PIXELS.ravel("F").astype(int), prepend=0))
OUTLINES = {
    "polygon": [TRIANGLE],
    "runs": {"size": [40, 60], "counts": np.diff([0, *_EDGES, 2400]).tolist()},
    "packed": {"size": [40, 60], "counts": coco_mask.encode(_PIXELS)["counts"].decode()},
}


def shares(source, grid=(1, 2)):
    with ExitStack() as stack:
        evidence = open_evidence(source, {}, FileOptions(), stack, True)
        return [evidence.read(n).on(grid) for n in range(evidence.count)], evidence.notes


@pytest.mark.parametrize("outline", OUTLINES)
@pytest.mark.parametrize("box", [{"bbox": [10, 4, 40, 32]}, {}])
def test_cocos_masks_are_used_where_there_are_any(tmp_path, outline, box):
    things = [(1, box | {"segmentation": OUTLINES[outline]})] * 2
    things += [(2, things[0][1]), (2, {"bbox": [54, 0, 6, 40], "segmentation": []})]
    document = {
        "images": [{"id": n, "file_name": f"{n}.jpg", "width": 60, "height": 40} for n in (1, 2)],
        "categories": [{"id": 1, "name": "sail"}],
        "annotations": [{"image_id": n, "category_id": 1, **x} for n, x in things],
    }
    (tmp_path / "coco.json").write_text(json.dumps(document))
    found, notes = shares(tmp_path / "coco.json")
    # Of the triangle, 480 pixels lie in the left half and 160 in the right. The box has 240.
    assert np.array(found) * 1200 == pytest.approx(np.array([[480, 160], [480, 400]]), abs=6)
    assert notes[1:] == ["1 object has no mask, and counts by its box."]


def test_yolos_polygons_are_masks(tmp_path):
    points = " ".join(map(str, np.divide(TRIANGLE, [60, 40] * 3)))
    write_files(tmp_path, {"1.txt": f"0 {points}\n3 .95 .5 .1 1".encode()})
    assert shares(tmp_path)[0][0] * 1200 == pytest.approx([480, 400], abs=3)


def test_a_map_named_mask_is_scored_unless_it_is_the_evidence(tmp_path):
    maps, masks = np.random.default_rng(0).random((2, 3, 4, 6)), np.array([MASK > 0] * 3)
    np.savez(tmp_path / "maps.npz", cam=maps[0], mask=maps[1])
    np.savez(both := tmp_path / "both.npz", cam=maps[0], mask=maps[1], evidence=masks)
    with ExitStack() as stack:
        for source, evidence in ((tmp_path / "maps.npz", masks), (both, both)):
            found = open_examples([source], evidence, FileOptions(), stack)
            assert (found.maps["mask"](1)[0, 0] == maps[1, 1]).all()
            assert [*found.maps] == ["cam", "mask"]


def test_no_name_or_note_has_the_users_folders(tmp_path):
    name = os.fsdecode(b"caf\xe9")  # in Latin-1
    write_files(home := tmp_path / "clients", {f"masks/{x}.png": saved(MASK) for x in ("a", name)})
    names = [str(home / "photos" / x) for x in ("a.jpg", f"{name}.jpg")]
    for model in "ab":
        (home / model).mkdir()
        np.savez(home / model / "cams.npz", cams=np.ones((2, 4, 6)), names=names)
    np.save(home / "bare.npy", np.ones((2, 4, 6)))
    with ExitStack() as stack:
        sources = [home / "a/cams.npz", home / "b/cams.npz", str(home / "bare.npy")]
        found = open_examples(sources, f"{home}/masks/", FileOptions(), stack)
    assert [*found.maps][:2] == ["a/cams.npz", "b/cams.npz"]
    assert found.names == ["a.jpg", "caf\\xe9.jpg"]
    assert "clients" not in " ".join([*found.notes, *found.maps])


def test_rs_row_names_beside_an_empty_last_column(tmp_path):
    header = ["attention_0", "attention_1", "evidence_0", "evidence_1", "comment"]
    (file := tmp_path / "maps.tsv").write_text("\t".join(header) + "\n1\t0.7\t0.3\t1\t0\t\n")
    with pytest.raises(InputError, match=r"line 2: .*row name"):
        read_maps(file)
    for text in (
        '"' + '"\t"'.join(header) + '"\n"1"\t0.7\t0.3\t1\t0\t""\n',
        "\t".join(["", *header]) + "\n1\t0.7\t0.3\t1\t0\t\n",
        "\t".join(header[:4]) + "\n0.7\t0.3\t1\t0\t\n",
    ):
        file.write_text(text)
        assert read_maps(file).attention.values.tolist() == [0.7, 0.3]
