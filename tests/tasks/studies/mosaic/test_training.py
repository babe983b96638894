import dataclasses

import numpy as np
import pytest
import torch
from scipy.special import logsumexp
from scipy.stats import multivariate_normal
from torch import nn

from sdc.models.mosaic.focus_classify import Mosaics
from sdc.tasks.params.presets import load_presets
from sdc.tasks.params.schema import parse_params
from sdc.tasks.studies.mosaic.settings import METHODS
from sdc.tasks.studies.mosaic.training import methods as variants
from sdc.tasks.studies.mosaic.training import open_task
from sdc.tasks.training.collate import augment
from sdc.tasks.training.plan import plan_runs
from support import CPU, cifar10_files, make_experiment, make_shards, train_here, write_files


def preset(name):
    block = load_presets()[name].experiment
    return parse_params({"sources": {}, "experiments": {"x": block}}).experiments["x"]


def task_for(root, experiment, variant=None):
    shards = make_shards(root, experiment)
    run = next(x for x in plan_runs(experiment, shards.digest) if variant in (None, x.variant))
    return open_task(run, shards, CPU)


def sizes(network, kind):
    return [layer.weight.shape[0] for layer in network.modules() if isinstance(layer, kind)]


def test_the_papers_gaussian_networks(tmp_path):
    model = task_for(tmp_path, preset("gaussians-paper"), "SM-2").build_model()
    shapes = [tuple(parameter.shape) for parameter in model.parameters()]
    assert shapes == [(50, 2), (50, 50), (1, 50), (50, 50), (50,), (3, 50), (3,)]
    assert len(plan_runs(preset("gaussians-paper"), "")) == (8 + 2 * 3) * 5


def test_each_network_has_its_own_switch_for_biases(tmp_path):
    model = task_for(tmp_path, make_experiment(focus_bias=False)).build_model()
    biases = [name for name, _ in model.named_parameters() if name.endswith("bias")]
    assert biases == ["classifier.hidden.0.bias", "classifier.output.bias"]


@pytest.mark.parametrize(("variant", "channels_into_g"), [("SM-0", 3), ("HA-6", 256)])
def test_the_papers_cifar_networks(tmp_path, variant, channels_into_g):
    write_files(tmp_path / "data/cifar10", cifar10_files())
    model = task_for(tmp_path, preset("cifar-paper"), variant).build_model()
    assert sizes(model.focus, nn.Conv2d) == [32, 64, 64, 128, 256, 256]
    assert sizes(model.focus, nn.Linear) == [64, 32, 10, 1]
    assert sizes(model.classifier, nn.Conv2d) == [128, 128, 256, 256, 512, 512]
    assert sizes(model.classifier, nn.Linear) == [128, 3]
    assert model.classifier.shapes[0][0] == channels_into_g


def test_every_method_learns_and_none_beats_the_bayes_rule(tmp_path):
    data = {"noise": 0.5, "train": 2000, "validation": 3000}
    names = [f"{method}-2" for method in METHODS if method not in ("Uniform", "Oracle")]
    experiment = make_experiment(data=data, variants=names, epochs=10, lr=0.01)
    records = train_here(tmp_path, experiment)

    shards = make_shards(tmp_path, experiment)
    mosaics = shards.columns("validation")
    foreground, background = (
        np.stack([multivariate_normal(mean, 0.25).logpdf(mosaics["segments"]) for mean in means])
        for means in (shards.info.foreground_means, shards.info.background_means)
    )
    ratio = foreground - logsumexp(background, axis=0)  # [class, mosaic, segment]
    bayes_accuracy = (logsumexp(ratio, axis=2).argmax(0) == mosaics["label"]).mean()
    bayes_ft = (logsumexp(ratio, axis=0).argmax(1) == mosaics["place"]).mean()
    assert (bayes_accuracy, bayes_ft) == pytest.approx((0.870, 0.905), abs=0.02)
    for record in records:
        accuracy, ft = (record.curve[-1][f"validation_{x}"] for x in ("accuracy", "ft"))
        assert 0.6 < accuracy <= bayes_accuracy + 0.015, record.variant
        assert 0.3 < ft <= bayes_ft + 0.015, record.variant
        if record.variant == "Warm-2":
            assert ft > bayes_ft - 0.04
        if record.variant == "HA-2":
            assert accuracy <= ft + 1 / 3 + 0.015


def test_the_settings_know_every_method():
    assert tuple(variants.METHODS) == METHODS


@pytest.mark.parametrize("method", METHODS)
def test_only_a_supervised_model_sees_the_evidence(tmp_path, method):
    task = task_for(tmp_path, make_experiment(variants=[f"{method}-2"]))
    model, rows = task.build_model(), task.shards.columns("train")
    moved = {**rows, "place": (rows["place"] + 1) % 9}
    losses = [task.loss(model, task.collate("train", x)) for x in (rows, moved)]
    assert torch.equal(*losses) == (task.role != "supervised") == (method != "Oracle")


def test_shared_backgrounds_keep_each_foreground_and_apply_only_in_training(tmp_path):
    task = task_for(tmp_path, make_experiment("digits", shared_backgrounds=12, standardise=False))
    rows, pool = task.shards.columns("train"), task.shards.columns("train-pool")
    stored = torch.tensor(pool["image"][rows["layout"]]).flatten(2) / 255
    is_foreground = torch.tensor(np.arange(9) == rows["place"][:, None])

    def pictures(random):
        mosaics = task.collate("train", rows, random).inputs
        return mosaics.arrange(mosaics.segments).flatten(2)

    shared = pictures(np.random.default_rng(0))
    assert torch.equal(pictures(None), stored)
    assert torch.equal(shared[is_foreground], stored[is_foreground])
    drawn = {(x * 255).round().byte().numpy().tobytes() for x in shared[~is_foreground]}
    assert len(drawn) == 12
    assert drawn <= {image.tobytes() for image in pool["image"][pool["label"] < 0]}


@pytest.mark.parametrize("method", [x for x in METHODS if not variants.METHODS[x].compares])
def test_refills_vary_the_backgrounds_and_average_the_loss(tmp_path, method):
    experiment = make_experiment(
        "digits", variants=[f"{method}-1"], shared_backgrounds=12, refills=3
    )
    task = task_for(tmp_path, experiment)
    model = task.build_model()
    batch = task.collate("train", task.shards.columns("train"), np.random.default_rng(0))
    layouts = batch.inputs.layout.view(3, len(batch.label), 9)
    is_foreground = torch.arange(9) == batch.evidence[:, None]
    assert (layouts == layouts[0])[:, is_foreground].all()
    assert (layouts[1] != layouts[0])[~is_foreground].float().mean() > 0.5

    evidence = is_foreground.float()
    alone = [
        batch._replace(inputs=Mosaics(batch.inputs.segments, x, None, evidence)) for x in layouts
    ]
    expected = sum(task.loss(model, refill) for refill in alone) / 3
    torch.testing.assert_close(task.loss(model, batch), expected)


def test_refills_need_shared_backgrounds(tmp_path):
    task = task_for(tmp_path, make_experiment("digits", refills=3))
    rows = task.shards.columns("train")
    trained, stored = (task.collate("train", rows, x) for x in (np.random.default_rng(0), None))
    assert torch.equal(trained.inputs.layout, stored.inputs.layout)


def test_a_slice_of_a_batch_is_augmented_as_the_whole_is(tmp_path):
    experiment = make_experiment("digits", shared_backgrounds=12, flip=True, shift=1)
    task = task_for(tmp_path, experiment)
    rows = task.shards.columns("train")
    whole, part = (
        task.collate(
            "train", {k: v[share] for k, v in rows.items()}, np.random.default_rng(0)
        ).inputs
        for share in (slice(50), slice(20, 50))
    )
    assert torch.equal(whole.arrange(whole.segments)[20:], part.arrange(part.segments))


@pytest.mark.parametrize("flip", [False, True])
def test_augmentation_moves_a_pixel_to_each_place_in_reach(flip):
    images = torch.zeros(400, 5, 9, 1, dtype=torch.uint8)
    images[:, 2, 1] = 255
    moved = augment(images, np.arange(400), flip, 1, np.random.default_rng(0))
    columns = (0, 1, 2, 6, 7, 8) if flip else (0, 1, 2)
    places = {tuple(place) for place in moved.nonzero()[:, 1:3].tolist()}
    assert places == {(row, column) for row in (1, 2, 3) for column in columns}


def test_it_learns_from_real_images(tmp_path, real_data):
    experiment = preset("mnist")
    data = dataclasses.replace(experiment.data, path=str(real_data / "mnist"), train=5000)
    train = dataclasses.replace(experiment.train, variants=("SM-4",), seeds=(0,), epochs=2)
    [record] = train_here(tmp_path, dataclasses.replace(experiment, data=data, train=train))
    assert record.curve[-1]["validation_accuracy"] > 0.9


def test_warm_cures_the_class_that_softmax_overlooks(tmp_path):
    data = {"train": 1500, "validation": 500}
    experiment = make_experiment(
        "error-mode-1", data, variants=["SM-0", "Warm-0"], epochs=9, lr=0.003
    )
    soft, warm = (record.curve[-1] for record in train_here(tmp_path, experiment))
    assert soft["validation_accuracy"] > 0.99
    assert soft["validation_ft"] == pytest.approx(2 / 3, abs=0.06)
    assert min(warm["validation_accuracy"], warm["validation_ft"]) > 0.99


def test_a_run_never_stops_in_its_first_phase(tmp_path):
    experiment = make_experiment(variants=["SM-0", "Warm-0", "Hybrid-0"], epochs=6, stop_loss=100)
    assert [record.epochs for record in train_here(tmp_path, experiment)] == [1, 3, 4]
