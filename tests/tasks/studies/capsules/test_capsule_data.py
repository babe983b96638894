import gzip
import io
import struct
from unittest.mock import Mock

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from photo_files import matlab
from sdc.models.capsules.networks import Architecture, Stem
from sdc.tasks.core.errors import InputError
from sdc.tasks.core.settings import SettingError
from sdc.tasks.datasets.read import read_dataset
from sdc.tasks.datasets.smallnorb import FILES
from sdc.tasks.studies.capsules.data import clutter, place_centres
from sdc.tasks.training.plan import plan_runs
from support import (
    cifar10_files,
    finish_here,
    from_preset,
    idx,
    make_shards,
    mnist_files,
    random_pictures,
    score_here,
    train_here,
    write_files,
)

NARROW = {"channels": 4, "types": 2, "epochs": 1, "seeds": 0}
LABELS = np.arange(20, dtype=np.uint8)


@pytest.mark.parametrize(("side", "classes", "batch"), [(28, 10, 128), (64, 50, 6)])
def test_large_pictures_are_evaluated_in_small_batches(side, classes, batch):
    grid = Architecture(picture=(side, side, 3)).grid
    shards = Mock(info=Mock(grid=grid, classes=range(classes)))
    run = plan_runs(from_preset("capsules-awa2-paper"), "")[0]
    assert run.open_task(shards, torch.device("cpu")).evaluation_batch_size == batch


def mnist():
    return {
        f"{split}-{kind}-ubyte": idx(x)
        for seed, split in enumerate(("train", "t10k"))
        for kind, x in (
            ("images-idx3", random_pictures(20, seed, (28, 28))),
            ("labels-idx1", LABELS % 2),
        )
    }


def svhn(labels=9 + LABELS % 2):
    pictures = (random_pictures(20, seed, (32, 32, 3)).transpose(1, 2, 3, 0) for seed in (0, 1))
    return {
        f"{k}_32x32.mat": matlab(X=x, y=labels[:, None])
        for k, x in zip(("train", "test"), pictures, strict=True)
    }


def smallnorb(labels=LABELS % 5):
    def matrix(magic, array):
        lengths = (*array.shape, 1, 1)[: max(3, array.ndim)]
        return struct.pack(f"<{2 + len(lengths)}i", magic, array.ndim, *lengths) + array.tobytes()

    parts = [
        x
        for seed in (0, 1)
        for x in (
            matrix(0x1E3D4C55, random_pictures(20, seed, (2, 96, 96))),
            matrix(0x1E3D4C54, labels.astype("<i4")),
        )
    ]
    return dict(zip(FILES, parts, strict=True))


def awa2():
    files = {"Animals_with_Attributes2/licenses/ox/ox_1.txt": b"terms"}
    for number, pixels in enumerate(random_pictures(20, 0, (30, 40, 3))):
        Image.fromarray(pixels).save(stream := io.BytesIO(), "JPEG")
        name = ("ox", "polar+bear")[number % 2]
        files[f"Animals_with_Attributes2/JPEGImages/{name}/{name}_{number}.jpg"] = stream.getvalue()
    return files


def test_svhn_has_10_for_the_digit_0(tmp_path):
    images = read_dataset(write_files(tmp_path, svhn()))
    assert images.labels[:2].tolist() == [9, 0]
    assert np.array_equal(images.pixels[images.is_test], random_pictures(20, 1, (32, 32, 3)))


def test_smallnorb_keeps_its_official_split(tmp_path):
    images = read_dataset(
        write_files(tmp_path, {f"{k}.gz": gzip.compress(x, 1) for k, x in smallnorb().items()})
    )
    assert np.array_equal(
        images.pixels[images.is_test, ..., 0], random_pictures(20, 1, (2, 96, 96))[:, 0]
    )
    assert images.labels.tolist() == [0, 1, 2, 3, 4] * 8


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (lambda: svhn(LABELS[:19] % 2), r"train_32x32\.mat: has 19 labels for 20 images"),
        (lambda: svhn(LABELS), "label 12 is not from 1 to 10"),
        (lambda: {k: x[:5000] for k, x in svhn().items()}, r"train_32x32\.mat: .*truncated"),
        (
            lambda: dict.fromkeys(svhn(), b"<html>" * 40),
            r"train_32x32\.mat: truncated, or no MATLAB",
        ),
        (lambda: smallnorb(LABELS[:19] % 5), r"training-cat\.mat: has 19 labels for the 20 images"),
        (lambda: {k: x[:-1] for k, x in smallnorb().items()}, r"training-dat\.mat: truncated"),
        (lambda: {k: b"\0" + x[1:] for k, x in smallnorb().items()}, "magic number is 0x1e3d4c00"),
    ],
)
def test_a_damaged_file_is_named(tmp_path, files, message):
    with pytest.raises(InputError, match=message):
        read_dataset(write_files(tmp_path, files()))


def test_a_picture_too_small_is_refused_with_the_least_size(tmp_path):
    write_files(tmp_path / "own", mnist_files())
    with pytest.raises(InputError, match=r"6×5 pixels: too small .* at least 21×21"):
        make_shards(tmp_path, from_preset("capsules", {"path": "own"}))
    with pytest.raises(SettingError, match="at least 21×21"):
        from_preset("capsules-digits", {"image_size": 20})


def test_a_places_centre_is_that_of_its_receptive_field():
    stem = Stem(Architecture(picture=(48, 48, 1), channels=32, types=1))
    picture = torch.rand(1, 48, 48, 1, requires_grad=True)
    stem(picture)[0, 3 * 16 + 15].sum().backward()
    seen = picture.grad[0, ..., 0].nonzero()
    assert ((seen.amin(0) + seen.amax(0)) / 2).tolist() == place_centres(48)[[3, 15]].tolist()


@given(st.integers(0, 10_000))
def test_the_evidence_is_the_digits_box_and_not_the_clutters(seed):
    digit, other = np.zeros((28, 28, 1), np.uint8), np.full((28, 28, 1), 9, np.uint8)
    digit[4:24, 9:20] = 255
    canvas, evidence = clutter(digit, [other] * 6, 48, np.random.default_rng(seed))
    assert np.array_equal(evidence, (canvas[8:40:2, 8:40:2] == 255).ravel())
    assert (canvas == 255).sum() == 20 * 11
    assert 0 < (canvas == 9).sum() <= 6 * 36


@pytest.mark.parametrize(
    ("name", "files", "grid"),
    [
        ("mnist", mnist, 6),
        ("svhn", svhn, 8),
        ("cifar10", cifar10_files, 8),
        ("smallnorb", smallnorb, 8),
        ("awa2", awa2, 24),
    ],
)
def test_each_paper_preset_cut_down(tmp_path, name, files, grid):
    write_files(tmp_path / "own", files())
    experiment = from_preset(f"capsules-{name}-paper", {"path": "own"}, **NARROW)
    train_here(tmp_path, experiment)
    results = score_here(tmp_path, experiment)
    assert results.about["info"]["grid"] == [grid, grid]
    assert results.about["examples"]["test"] == (4 if name == "awa2" else 20)
    assert results.runs.accuracy.notna().all()
    assert results.runs[["ft", "mass", "accuracy_oracle"]].isna().all(axis=None)


def test_the_cifar_preset_cut_down_on_real_pictures(tmp_path, real_data):
    data = {"path": str(real_data / "cifar10"), "train": 3000, "validation": 50, "test": 500}
    cuts = NARROW | {"channels": 8, "batch_size": 16, "warmup": 0.2}
    experiment = from_preset("capsules-cifar10-paper", data, **cuts)
    train_here(tmp_path, experiment)
    results = score_here(tmp_path, experiment)
    assert results.scored_variants == ["CapsNet", "AA-Caps"]
    assert results.mean("CapsNet", "accuracy") > 0.15  # so narrow an AA-Caps needs more steps


def test_clutter_is_scored_against_chance_with_the_three_interventions(tmp_path):
    write_files(tmp_path / "own", mnist())
    variants = ["CapsNet", "AA-Caps", "CapsNet-flat", "CNN"]
    results, page = finish_here(
        tmp_path, from_preset("capsules-clutter", {"path": "own"}, variants=variants, **NARROW)
    )
    test = results.runs.query("split == 'test'").set_index("variant")
    assert (
        test[["ft", "mass", "accuracy_oracle", "accuracy_uniform", "accuracy_masked"]]
        .notna()
        .all(axis=None)
    )
    for control in variants[2:]:
        assert test.mass[control] == pytest.approx(test.mass_chance[control])
        assert test.accuracy_uniform[control] == test.accuracy[control]
    assert test.operations["CNN"] == 2 * (40**2 * 81 * 4 + 16**2 * 81 * 4 * 16 + 4096 * 32 + 32 * 2)
    assert (test.step_seconds > 0).all()
    assert all(
        text in page for text in ("Reconstructions", "Where it looks", "99.67", "ms per step")
    )
