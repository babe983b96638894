import io
import itertools
import threading
import time
import unicodedata
import zipfile
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image

from sdc.tasks.core.errors import InputError
from sdc.tasks.datasets import folder, picture
from sdc.tasks.datasets.folder import read_folder
from sdc.tasks.datasets.picture import read_picture
from support import make_experiment, make_shards, random_pictures, write_files

seeds = itertools.count()


def encode(image, format="PNG", **options):
    stream = io.BytesIO()
    image.save(stream, format, **options)
    return stream.getvalue()


def noise(*names):
    pictures = random_pictures(len(names), next(seeds), (6, 9, 3))
    return {name: encode(Image.fromarray(x)) for name, x in zip(names, pictures, strict=True)}


def classes_of(*folders, each=1):
    return noise(*(f"{name}/{number}.png" for name in folders for number in range(each)))


def palette_with_a_clear_colour():
    image = Image.new("P", (3, 5))
    image.info["transparency"] = 0
    return image


@pytest.mark.parametrize(
    ("image", "format", "colour"),
    [
        (Image.new("L", (5, 70), 90), "JPEG", (90, 90, 90)),
        (Image.new("1", (5, 7), 1), "BMP", (255, 255, 255)),
        (Image.new("I;16", (5, 7), 100 * 257), "PNG", (100, 100, 100)),
        (Image.new("I;16B", (5, 7), 100 * 257), "TIFF", (100, 100, 100)),
        (Image.new("F", (5, 7), 0.2), "TIFF", (51, 51, 51)),
        (Image.new("RGBA", (5, 7), (255, 0, 0, 51)), "PNG", (255, 204, 204)),
        (Image.new("LA", (5, 7), (0, 0)), "PNG", (255, 255, 255)),
        (palette_with_a_clear_colour(), "GIF", (255, 255, 255)),
        (Image.new("CMYK", (5, 7), (255, 0, 0, 0)), "TIFF", (0, 255, 255)),
    ],
)
def test_every_kind_of_pixel_keeps_its_colour(tmp_path, image, format, colour):
    (tmp_path / "a").write_bytes(encode(image, format))
    assert np.array_equal(read_picture(tmp_path / "a", 4), np.full((4, 4, 3), colour))


@pytest.mark.parametrize("format", ["JPEG", "PNG", "TIFF"])
def test_a_photo_is_turned_upright(tmp_path, format):
    lying, exif = np.zeros((64, 128), np.uint8), Image.Exif()
    lying[:, :64], exif[0x0112] = 255, 6  # a quarter turn clockwise brings the left to the top
    (tmp_path / "a").write_bytes(encode(Image.fromarray(lying), format, exif=exif))
    upright = read_picture(tmp_path / "a", 4)
    assert upright[0].min() > 240
    assert upright[-1].max() < 15


def test_names_as_people_have_them(tmp_path):
    cafe = unicodedata.normalize("NFD", "café")
    names = ["train/a.PNG", "train/more/a.b.JPG", f"{cafe}/a.PNG", "v1.2/é.png", "loose.png"]
    junk = [".git/a.png", "train/._a.PNG", "train/.cache/a.png", "__MACOSX/train/a.png"]
    files = {**noise(*names[:1], *names[2:]), **dict.fromkeys([*junk, "v1.2/notes.txt"], b"?")}
    write_files(tmp_path / "unpacked", files)
    images = read_folder(tmp_path, 4)
    assert (images.classes, images.labels.tolist()) == (("café", "train", "v1.2"), [0, 1, 2])
    assert images.notes == ("Left out 2 files that are no class's images: unpacked/loose.png.",)
    write_files(tmp_path / "unpacked", noise("v1.2/more/a.b.JPG"))
    assert read_folder(tmp_path, 4).labels.tolist() == [0, 1, 2, 2]


def test_labels_go_by_name_though_a_split_lacks_a_class(tmp_path):
    files = classes_of("Train/ant", "Train/bee", "Train/cow", each=8)
    files |= classes_of("val/ant", "TEST/Bee", "TEST/cow", "TEST/a stranger", each=2)
    files["Train/bee/copy.png"] = files["TEST/Bee/0.png"]
    write_files(tmp_path / "data/own", files)
    data = {"format": "folder", "foreground": ["bee", "ant"], "image_size": 4}
    shards = make_shards(tmp_path, make_experiment("own", data))
    pools = {x: shards.columns(f"{x}-pool") for x in ("train", "validation", "test")}
    counts = {split: np.bincount(pool["label"] + 1).tolist() for split, pool in pools.items()}
    assert counts == {"train": [7, 7, 6], "validation": [1, 1, 2], "test": [4, 2, 2]}
    bees = [read_picture(tmp_path / f"data/own/TEST/Bee/{x}.png", 4) for x in (0, 1)]
    assert np.array_equal(pools["test"]["image"][pools["test"]["label"] == 0], bees)
    assert shards.info.notes == [
        "Left out 1 image that repeats another, pixel for pixel.",
        "The test set lacks ant, so some training images were moved there.",
    ]
    with pytest.raises(InputError, match="the train split has no image of a stranger"):
        make_shards(tmp_path, make_experiment("own", {**data, "foreground": ["a stranger", "ant"]}))


def test_a_validation_folder_stands_in_for_a_missing_test_folder(tmp_path):
    images = read_folder(write_files(tmp_path, classes_of("train/a", "train/b", "val/a")), 4)
    assert images.is_test.tolist() == [False, False, True]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({**classes_of("a"), "b/x.jpg": b""}, r"b/x\.jpg: damaged, or not one of JPEG"),
        ({**classes_of("a"), "b/x.HEIC": b"ftyp"}, r"b/x\.HEIC: damaged, or not one of"),
        ({**classes_of("a"), "b/x.png": noise("x")["x"][:99]}, r"b/x\.png: cannot be read"),
        (
            {**classes_of("a"), "b/x.tif": encode(Image.new("F", (1, 1), 7), "TIFF")},
            "outside 0 to 1",
        ),
        (noise("a.png", "b.png"), "expected a folder of images for each class"),
        (classes_of("train/a", "train/b", "test"), "test: beside the folders of splits"),
        (classes_of("train/a", "extra/b"), "extra: beside the folders of splits"),
        (classes_of("val/a", "test/b"), "no train folder"),
    ],
)
def test_bad_input_is_named(tmp_path, files, message):
    with pytest.raises(InputError, match=message):
        read_folder(write_files(tmp_path, files))


def test_the_limits_and_a_loop(tmp_path, monkeypatch):
    write_files(tmp_path, classes_of("a", "b"))
    monkeypatch.setattr(picture, "MAX_PIXELS", 53)
    with pytest.raises(InputError, match=r"a/0\.png: has more pixels than the limit"):
        read_folder(tmp_path)
    monkeypatch.setattr(folder, "MAX_BYTES", 6000)
    with pytest.raises(InputError, match=r"Lower data\.image_size"):
        read_folder(tmp_path)
    (tmp_path / "a/up").symlink_to("..")
    with pytest.raises(InputError, match="a/up: links to a folder that holds it"):
        read_folder(tmp_path)


def test_threads_take_turns_at_a_zip_archive():
    """In some releases of Python, a thread seeks from wherever another has left the file."""
    readers = []

    class Watched(io.BytesIO):
        def read(self, *size):
            readers.append(threading.get_ident())
            time.sleep(0.002)
            return super().read(*size)

    with zipfile.ZipFile(stream := Watched(), "w") as archive:
        for shade in range(4):
            with archive.open(f"{shade}.png", "w") as file:
                Image.new("L", (2, 2), shade).save(file, "PNG")
    files = [*zipfile.Path(zipfile.ZipFile(stream)).iterdir()]
    readers.clear()
    with ThreadPoolExecutor(4) as pool:
        assert [x.max() for x in pool.map(lambda x: read_picture(x, None), files)] == [0, 1, 2, 3]
    assert len([*itertools.groupby(readers)]) <= len(files)
