import numpy as np
import pytest
import torch
from safetensors.torch import load

from photo_files import LAYOUTS, cub, indoor
from sdc.tasks.core.errors import InputError
from sdc.tasks.studies.pooling.training import PoolingTask
from sdc.tasks.training.learner import Learner
from sdc.tasks.training.plan import plan_runs
from support import CPU, finish_here, from_preset, make_shards, score_here, train_here, write_files

TINY = {"path": "own", "image_size": 16}
WORDS = {"bow_words": 3, "vlad_words": 2}


def learner(root, experiment):
    shards = make_shards(root, experiment)
    [run, *_] = plan_runs(experiment, shards.digest)
    return Learner(run, PoolingTask(run, shards, CPU), CPU)


def test_the_six_poolings_and_their_report(tmp_path):
    write_files(tmp_path / "own", cub())
    results, page = finish_here(
        tmp_path, from_preset("pooling-shapes", TINY, seeds=[0, 1], **WORDS)
    )
    test = results.runs.query("split == 'test'").set_index(["variant", "seed"])
    gain = (test.accuracy["Att-NetVLAD"] - test.accuracy["NetVLAD"]).mean()
    assert results.conclusions["gains"]["Att-NetVLAD less NetVLAD"]["mean"] == pytest.approx(gain)
    assert (test.flat_mass == 0.25).all()
    assert (test.centre_mass == 1).all()
    assert test.within["NetVLAD"].tolist() == pytest.approx(test.within_flat["NetVLAD"].tolist())
    beak = results.detail("parts").query("part == 'beak'").groupby(["variant", "seed"], sort=False)
    assert beak.mass.mean().tolist() == pytest.approx(test.mass.tolist())  # its cell is the box
    assert {*results.detail("parts").part} == {"beak", "tail"}
    for text in ("What attention adds", "Similarity of the residuals", "Attention by part", "84.3"):
        assert text in page


def test_without_boxes_there_is_accuracy_alone(tmp_path):
    write_files(tmp_path / "own", indoor())
    experiment = from_preset(
        "pooling-shapes", TINY | {"format": "indoor"}, variants=["Average", "Attention"], seeds=0
    )
    results, page = finish_here(tmp_path, experiment)
    assert results.runs[["ft", "mass", "accuracy_oracle", "accuracy_masked"]].isna().all(axis=None)
    assert results.runs.accuracy.notna().all()
    assert "No test picture has a box, so only accuracy is scored." in page


def test_k_means_sees_only_training_pictures(tmp_path):
    write_files(tmp_path / "own", cub())
    own = learner(tmp_path, from_preset("pooling-shapes", TINY, variants="NetVLAD", **WORDS))
    read, tables = own.task.shards.read_shard, []
    own.task.shards.read_shard = lambda table, index: tables.append(table) or read(table, index)
    own.task.initialise(own.model)
    assert tables == ["train"]
    with pytest.raises(InputError, match=r"train\.vlad_words: 99 words need .* there are 24"):
        learner(tmp_path, from_preset("pooling-shapes", TINY, variants="NetVLAD", vlad_words=99))


def test_a_mirrored_picture_keeps_its_evidence_on_the_object(tmp_path):
    write_files(tmp_path / "own", cub())
    task = learner(tmp_path, from_preset("pooling-shapes", TINY)).task
    batch = task.collate("train", task.shards.columns("train"), np.random.default_rng(0))
    brightest = (
        batch.inputs.features.float().view(-1, 2, 8, 2, 8, 3).mean((2, 4, 5)).flatten(1).argmax(1)
    )
    assert batch.evidence.argmax(1).tolist() == brightest.tolist()
    assert {*brightest.tolist()} == {0, 1}


@pytest.mark.parametrize("name", ["birds", "cars", "aircraft", "indoor"])
def test_each_paper_preset_cut_down_fine_tunes_its_backbone(tmp_path, name):
    write_files(tmp_path / "own", LAYOUTS[name.replace("birds", "cub")]())
    data = {"path": "own", "backbone": "test_resnet", "weights": "random", "image_size": 32}
    experiment = from_preset(
        f"{name}-paper", data, variants="Att-NetVLAD", seeds=0, epochs=4, **WORDS
    )
    start = learner(tmp_path, experiment)
    batch = start.task.collate("test", start.task.shards.columns("test"))
    frozen = start.model.feature_map(batch.inputs)
    start.task.loss(start.model, batch, phase=0).sum().backward()
    assert all(x.grad is None for x in start.model.backbone.parameters())
    start.task.loss(start.model, batch, phase=1)
    torch.testing.assert_close(start.model.feature_map(batch.inputs), frozen, atol=0.01, rtol=0.01)

    train_here(tmp_path, experiment)
    [weights] = (load(x.read_bytes()) for x in tmp_path.glob("runs/x/*/weights.safetensors"))
    key = "backbone.network.conv1.0.weight"
    assert 0 < (weights[key] - start.model.state_dict()[key]).abs().max() < 1e-4  # the lower rate
    assert weights["tuned"]
    assert score_here(tmp_path, experiment).runs.accuracy.notna().all()
