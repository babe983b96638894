"""The published protocols of the captioners, cut down, through `sdc run`."""

import json

import pandas as pd
import pytest

from coco_files import Coco
from pair_files import clevr_documents, clevr_files
from support import command, write_files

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
    assert "1 image(s) with no caption" in output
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
    assert "Its mean PG+ is" in " ".join(output.split())
    runs = pd.read_parquet(workspace.results("change-paper") / "runs.parquet")
    assert runs.ft_chance.tolist() == [0.25] * 3
    assert runs.zeroed_same.tolist() == [1] * 3
