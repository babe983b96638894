import gzip
import hashlib
import json
import pickle
import zipfile

import numpy as np
import pytest

from sdc.tasks.core.errors import InputError
from sdc.tasks.datasets import cifar, collect
from sdc.tasks.datasets.images import split_images
from sdc.tasks.datasets.read import read_dataset
from support import (
    cifar10_files,
    cifar_records,
    idx,
    mnist_files,
    random_pictures,
    tar_gz,
    write_files,
)

BATCH_2 = "cifar-10-batches-bin/data_batch_2.bin"
CLASSES_100 = [f"class_{n}" for n in range(100)]


def python_layout(names, label_key):
    batches = (
        {"data": random_pictures(20, seed).reshape(20, -1), label_key: list(np.arange(20) % 10)}
        for seed in range(len(names))
    )
    return dict(zip(names, map(pickle.dumps, batches), strict=True))


def treat_as_official(monkeypatch, files):
    checksums = {hashlib.md5(content).hexdigest() for content in files.values()}
    monkeypatch.setattr(cifar, "official_checksums", lambda: checksums)


@pytest.mark.parametrize("form", ["loose", "archive", "named archive", "zip", "upper", "both"])
def test_every_form_of_cifar10_reads_alike(tmp_path, form):
    files, path = cifar10_files(), tmp_path
    if form in ("loose", "both"):
        write_files(tmp_path, {**files, ".hidden/data_batch_1.bin": b"x", "._test_batch.bin": b"x"})
    if form == "upper":
        write_files(tmp_path, {name.upper(): content for name, content in files.items()})
    if form in ("archive", "named archive", "both"):
        write_files(tmp_path, {"my copy.tar.gz": tar_gz(files)})
        path = tmp_path / "my copy.tar.gz" if form == "named archive" else tmp_path
    if form == "zip":
        with zipfile.ZipFile(tmp_path / "cifar.zip", "w") as zipped:
            for name, content in files.items():
                zipped.writestr(name, content)
    images = read_dataset(path)
    assert images.pixels.shape == (120, 32, 32, 3)
    assert images.is_test.tolist() == [False] * 100 + [True] * 20
    assert images.labels.tolist() == list(range(10)) * 12
    # Byte 1 + 1024 c + 32 y + x of a record is channel c at row y and column x.
    assert images.pixels[20, 5, 7, 2] == files[BATCH_2][1 + 2048 + 32 * 5 + 7]


def test_cifar100_takes_the_fine_label(tmp_path):
    records = cifar_records(random_pictures(3, 0), [1, 2, 3], [99, 50, 0])
    names = "\r\n".join([*CLASSES_100, ""]).encode()
    files = {"train.bin": records, "test.bin": records, "fine_label_names.txt": names}
    images = read_dataset(write_files(tmp_path, files))
    assert [images.classes[x] for x in images.labels[:3]] == ["class_99", "class_50", "class_0"]


def test_the_python_layout_equals_the_binary_one(tmp_path, monkeypatch):
    files = python_layout([name.removesuffix(".bin") for name in cifar10_files()], "labels")
    treat_as_official(monkeypatch, files)
    python = read_dataset(write_files(tmp_path / "python", {"cifar.tar.gz": tar_gz(files)}))
    binary = read_dataset(write_files(tmp_path / "binary", cifar10_files()))
    assert np.array_equal(python.pixels, binary.pixels)
    assert np.array_equal(python.labels, binary.labels)


def test_cifar100_in_the_python_layout(tmp_path, monkeypatch):
    files = python_layout(["train", "test"], "fine_labels")
    files["meta"] = pickle.dumps({"fine_label_names": CLASSES_100})
    treat_as_official(monkeypatch, files)
    images = read_dataset(write_files(tmp_path, files), "cifar100")
    assert (images.classes[7], len(images.labels), images.is_test.sum()) == ("class_7", 40, 20)


def test_an_unofficial_pickle_is_never_loaded(tmp_path):
    witness = tmp_path / "loaded"

    class Touches:
        def __reduce__(self):
            return witness.touch, ()

    write_files(tmp_path, dict.fromkeys(("train", "test", "meta"), pickle.dumps(Touches())))
    with pytest.raises(InputError, match=r"meta: .*not an official one"):
        read_dataset(tmp_path)
    assert not witness.exists()
    assert len(cifar.official_checksums()) == 9


@pytest.mark.parametrize("form", ["plain", "gzip", "dotted"])
def test_every_form_of_mnist_reads_alike(tmp_path, form):
    for name, content in mnist_files().items():
        if form == "gzip":
            name, content = f"MNIST/raw/{name}.gz", gzip.compress(content)
        write_files(tmp_path, {name.replace("-idx", ".idx") if form == "dotted" else name: content})
    assert np.array_equal(
        read_dataset(tmp_path).pixels[:60, ..., 0], random_pictures(60, 60, (6, 5))
    )


def flipped(content, at):
    return content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :]


CIFAR, MNIST = cifar10_files(), mnist_files()
TRAIN_IMAGES, TRAIN_LABELS = "train-images-idx3-ubyte", "train-labels-idx1-ubyte"
DAMAGED = {
    r"a\.tar\.gz: corrupt or truncated": {"a.tar.gz": tar_gz(CIFAR)[:200_000]},
    r"b\.tar\.gz: corrupt.*CRC": {"b.tar.gz": flipped(tar_gz(CIFAR, level=0), 5000)},
    r"c\.tar\.gz: corrupt.*Not a gzipped": {"c.tar.gz": b"<html>Not found</html>"},
    r"d\.zip: corrupt": {"d.zip": b""},
    r"data_batch_2\.bin: truncated in record 20": {**CIFAR, BATCH_2: CIFAR[BATCH_2][:-5]},
    "record 1 has label 77": {**CIFAR, BATCH_2: b"M" + CIFAR[BATCH_2][1:]},
    r"lacks data_batch_2\.bin": {k: v for k, v in CIFAR.items() if k != BATCH_2},
    "magic number is 2049, not 2051": {**MNIST, TRAIN_IMAGES: MNIST[TRAIN_LABELS]},
    "holds 1,799 values.*promises 1,800": {**MNIST, TRAIN_IMAGES: MNIST[TRAIN_IMAGES][:-1]},
    "3 labels for the 60 images": {**MNIST, TRAIN_LABELS: idx(np.zeros(3, np.uint8))},
    "holds cifar10 and mnist": {**CIFAR, **MNIST},
    "same name and different contents": {
        **MNIST,
        **{f"Fashion/{name}": content for name, content in mnist_files(seed=1).items()},
    },
    "no data set here": {"notes.txt": b""},
    r"digits\.npz: corrupt": {"digits.npz": b"PK\x03\x04"},
    r"distribution\.json: needs a name": {"distribution.json": b'{"version": 1}'},
}


@pytest.mark.parametrize("message", DAMAGED)
def test_damage_is_named(tmp_path, message):
    with pytest.raises(InputError, match=message):
        read_dataset(write_files(tmp_path, DAMAGED[message]))


def test_the_order_of_keys_in_a_distribution_means_nothing(tmp_path):
    groups = {"background": {"a": [3]}, "foreground": {"z": [2], "y": [1]}}
    document = json.dumps({"version": 1, "name": "x", "deviation": 1, **groups})
    points = read_dataset(write_files(tmp_path, {"distribution.json": document.encode()}))
    assert (points.classes, points.foreground) == (("y", "z", "a"), ("y", "z"))
    assert points.means.tolist() == [[1], [2], [3]]


def test_a_format_picks_one_of_several_sets(tmp_path):
    assert read_dataset(write_files(tmp_path, {**CIFAR, **MNIST}), "mnist").name == "MNIST"


def test_a_file_over_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(collect, "MAX_FILE_BYTES", 1000)
    with pytest.raises(InputError, match="limit of 1,000 bytes"):
        read_dataset(write_files(tmp_path, {"a.tar.gz": tar_gz(CIFAR)}))


def test_a_picture_that_occurs_twice_lands_in_one_split(tmp_path):
    files = {**CIFAR, BATCH_2: CIFAR["cifar-10-batches-bin/test_batch.bin"]}
    images = read_dataset(write_files(tmp_path, files))
    splits = split_images(images, 0.25, 0.25, np.random.default_rng(0))
    assert {name: len(x) for name, x in splits.items()} == {
        "train": 60,
        "validation": 20,
        "test": 20,
    }
    assert len({images.pixels[i].tobytes() for x in splits.values() for i in x}) == 100


def test_real_mnist(real_data):
    images = read_dataset(real_data / "mnist")
    assert images.pixels.shape == (70_000, 28, 28, 1)
    assert images.labels[:5].tolist() == [5, 0, 4, 1, 9]
    assert images.pixels[:60_000].mean() / 255 == pytest.approx(0.1307, abs=1e-4)


def test_real_cifar10(real_data):
    images = read_dataset(real_data / "cifar10")
    by_channel = images.pixels.mean((0, 1, 2)) / 255
    assert by_channel == pytest.approx([0.491, 0.482, 0.447], abs=0.005)


def test_fashion_mnist_has_its_own_names_and_is_never_guessed(tmp_path):
    write_files(tmp_path, mnist_files())
    fashion, guessed = read_dataset(tmp_path, "fashion-mnist"), read_dataset(tmp_path)
    assert (fashion.name, fashion.classes[9], guessed.name) == (
        "Fashion-MNIST",
        "ankle boot",
        "MNIST",
    )
    assert (fashion.pixels == guessed.pixels).all()
