import io
import itertools

import numpy as np
import pytest
import timm
import torch
from PIL import Image
from scipy import stats
from sklearn.datasets import load_digits

from sdc.tasks.core.errors import InputError
from sdc.tasks.core.settings import SettingError
from support import finish_here, make_experiment, make_shards, train_here

FOREGROUND = np.array([(4, 6.5), (5.5, 6), (4.5, 4.5)])
BACKGROUND = np.array([(3, 3.5), (2.5, 5.5), (3.5, 8), (5.5, 8), (7, 6.5), (6.5, 4.5), (5, 3)])


def shard_bytes(root, source, **data):
    make_shards(root, make_experiment(source, data))
    return {file.name: file.read_bytes() for file in (root / "shards/x").iterdir()}


@pytest.mark.parametrize("source", ["gaussians", "digits"])
def test_the_place_is_uniform_and_independent_of_the_label(tmp_path, source):
    train = make_shards(tmp_path, make_experiment(source, {"train": 9000})).columns("train")
    counts = stats.contingency.crosstab(train["label"], train["place"]).count
    assert counts.shape == (3, 9)
    assert stats.chisquare(counts.ravel()).pvalue > 0.001


def test_points_follow_the_papers_distribution(tmp_path):
    train = make_shards(tmp_path, make_experiment(data={"train": 5000})).columns("train")
    is_foreground = np.arange(9) == train["place"][:, None]
    offsets = train["segments"][is_foreground] - FOREGROUND[train["label"]]
    assert offsets.mean(0) == pytest.approx([0, 0], abs=0.01)
    assert offsets.std(0) == pytest.approx([0.1, 0.1], abs=0.005)
    distances = np.linalg.norm(train["segments"][~is_foreground][:, None] - BACKGROUND, axis=2)
    assert distances.min(1).max() < 0.6
    assert stats.chisquare(np.bincount(distances.argmin(1), minlength=7)).pvalue > 0.001


def test_image_mosaics_have_one_foreground_and_splits_share_no_image(tmp_path):
    data = {"foreground": [7, "4"], "test_seen": 50}
    shards, digit = make_shards(tmp_path, make_experiment("digits", data)), load_digits().target
    used = {}
    for split in shards.splits:
        mosaics, pool = shards.columns(split), shards.columns(shards.info.pools[split])
        images = pool["source_index"][mosaics["layout"]]
        is_foreground = np.arange(9) == mosaics["place"][:, None]
        assert np.array_equal(np.isin(digit[images], [7, 4]), is_foreground)
        assert np.array_equal(digit[images[is_foreground]], np.array([7, 4])[mosaics["label"]])
        used[split] = {image.tobytes() for image in pool["image"]}
    for first, second in itertools.combinations(["train", "validation", "test"], 2):
        assert not used[first] & used[second]
    assert used["test_seen"] == used["train"]


def test_an_image_is_stored_once_however_often_it_is_used(tmp_path):
    files = shard_bytes(tmp_path, "digits", train=20_000)
    assert sum(map(len, files.values())) < 20_000 * 9 * 64 / 4


@pytest.mark.parametrize("source", ["gaussians", "digits"])
def test_the_bytes_depend_on_the_params_alone(tmp_path, source):
    first = shard_bytes(tmp_path / "a", source)
    assert shard_bytes(tmp_path / "b", source) == first
    assert (
        shard_bytes(tmp_path / "b", source, seed=1)["train-000000.tar"] != first["train-000000.tar"]
    )
    assert (
        shard_bytes(tmp_path / "b", source, train=9)["test-000000.tar"] == first["test-000000.tar"]
    )


@pytest.mark.parametrize(
    ("source", "data", "message"),
    [
        (
            "gaussians",
            {"foreground": ["fg1", "FG2"]},
            "foreground: unknown class 'FG2'.*mean 'fg2'",
        ),
        ("digits", {"foreground": list(range(10))}, "foreground: .*one background"),
        ("digits", {"noise": 0.5}, r"data\.noise: applies to points only"),
        ("gaussians", {"test_seen": 5}, "test_seen: applies to images only"),
        ("digits", {"validation_share": 0.999}, "the train split has no image of 0"),
        ("digits", {"format": "cifar10"}, "no data set here.*data_batch_1"),
    ],
)
def test_settings_that_do_not_suit_the_data(tmp_path, source, data, message):
    with pytest.raises(InputError, match=message):
        make_shards(tmp_path, make_experiment(source, data))
    assert not list((tmp_path / "shards").iterdir())


OVER_A_BACKBONE = {"backbone": "test_resnet", "weights": "random", "image_size": 64}


def test_a_backbones_mean_feature_is_the_segment_and_the_gallery_keeps_the_images(tmp_path):
    experiment = make_experiment("digits", OVER_A_BACKBONE, shared_backgrounds=20, refills=2)
    shards = make_shards(tmp_path, experiment)
    pool = shards.columns("test-pool")
    torch.manual_seed(0)
    network = timm.create_model("test_resnet").eval()
    image = Image.fromarray(pool["image"][70, ..., 0]).convert("RGB").resize((64, 64))
    config = network.pretrained_cfg
    pixels = torch.tensor((np.array(image) / 255 - config["mean"]) / config["std"]).float()
    expected = network.forward_features(pixels.permute(2, 0, 1)[None]).mean((0, 2, 3)).detach()
    np.testing.assert_allclose(pool["features"][70], expected, rtol=2e-3, atol=1e-4)
    assert shards.info.mean == pytest.approx(
        shards.columns("train-pool")["features"].mean(0), abs=1e-5
    )
    results, report = finish_here(tmp_path, experiment)
    assert "in a frozen test_resnet" in report
    assert Image.open(io.BytesIO(results.detail("gallery").png[0])).size == (24, 24)


@pytest.mark.parametrize(
    ("source", "data", "train", "message"),
    [
        ("gaussians", {}, {}, "backbone: applies to images only"),
        ("digits", {"image_size": None}, {}, "give the side"),
        ("digits", {"weights": "/own.safetensors"}, {}, "should be hub, random or a file"),
        ("digits", {}, {"flip": True}, "applies to pixels"),
    ],
)
def test_settings_that_do_not_fit_a_backbone_are_refused(tmp_path, source, data, train, message):
    with pytest.raises((InputError, SettingError), match=message):
        train_here(tmp_path, make_experiment(source, OVER_A_BACKBONE | data, **train))
