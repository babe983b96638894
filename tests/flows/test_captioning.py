"""The published captioning protocol, cut down, through `sdc run`."""

import json

import pandas as pd

from coco_files import Coco
from support import command, write_files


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
    assert json.loads(record.read_text())["environment"]["workers"] == 2
    captions = pd.read_parquet(workspace.results("coco-paper") / "details/captions.parquet")
    assert captions.caption.tolist() == ["a dog"] * 3
    runs = pd.read_parquet(workspace.results("coco-paper") / "runs.parquet")
    assert runs.ft_chance.tolist() == [0.25] * 3
