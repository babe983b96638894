"""The published protocols, cut down, through `sdc run`."""

import json

import pandas as pd
import pytest

from coco_files import Coco
from pair_files import clevr_documents, clevr_files
from support import cifar10_files, command, tar_gz, write_files

pytestmark = pytest.mark.cluster  # each takes minutes


def test_coco_paper_cut_down_with_two_workers(workspace, tmp_path):
    coco = Coco()
    coco.captions["train"].pop()
    own = write_files(tmp_path / "own copy", coco.files())
    cuts = {
        "experiments.coco-paper.data": "{weights: random, image_size: 32}",
        "experiments.coco-paper.train": "{variants: [SM], seeds: 0, epochs: 20, batch_size: 8}",
        "compute.workers": 2,
    }
    options = [f"--set={key}={value}" for key, value in cuts.items()]
    output = command(workspace.root, "sdc", "run", "coco-paper", "--data", str(own), *options)
    assert "download" not in output
    assert "1 image with no caption" in output
    [record] = workspace.runs("coco-paper").rglob("run.json")
    assert json.loads(record.read_text())["environment"]["workers"] == "2"
    captions = pd.read_parquet(workspace.results("coco-paper") / "details/captions.parquet")
    assert captions.caption.tolist() == ["a dog"] * 3
    runs = pd.read_parquet(workspace.results("coco-paper") / "runs.parquet")
    assert runs.ft_chance.tolist() == [0.25] * 3


def test_change_paper_cut_down_on_clevr_changes_layout(workspace, tmp_path):
    own = write_files(tmp_path / "clevr", clevr_files(clevr_documents()))
    cuts = {
        "data": "{weights: random, image_size: 32}",
        "train": "{variants: [TAB], seeds: 0, epochs: 5, width: 24}",
    }
    options = [f"--set=experiments.change-paper.{key}={value}" for key, value in cuts.items()]
    output = command(workspace.root, "sdc", "run", "change-paper", "--data", str(own), *options)
    assert "its PG+ is" in " ".join(output.split())
    runs = pd.read_parquet(workspace.results("change-paper") / "runs.parquet")
    assert runs.ft_chance.tolist() == [0.25] * 3
    assert runs.zeroed_same.tolist() == [1] * 3


def test_cifar_paper_cut_down_on_a_users_copy(workspace, tmp_path):
    own = write_files(tmp_path / "own copy", {"cifar.tar.gz": tar_gz(cifar10_files())})
    cuts = {
        "data": "{train: 8, validation: 4, test: 4, test_seen: 4, segments: [2, 3]}",
        "train": "{variants: [SM-0, HA-6], seeds: 0, epochs: 1, batch_size: 4, lr: [0.001, 1e30]}",
    }
    options = [f"--set=experiments.cifar-paper.{key}={value}" for key, value in cuts.items()]
    output = command(workspace.root, "sdc", "run", "cifar-paper", "--data", str(own), *options)
    assert "download" not in output
    assert "HA-6 (seed 0, lr 1e+30) diverged" in output
    runs = pd.read_parquet(workspace.results("cifar-paper") / "runs.parquet")
    assert runs.segments.value_counts().to_dict() == {2: 8, 3: 8}
    assert (runs.ft_chance == 1 / runs.segments).all()
    assert "With segments at 2, " in output
    assert set(runs.split) == {"train", "validation", "test", "test_seen"}
    assert set(zip(runs.status, runs.lr, strict=True)) == {("ok", 0.001)}
