"""A seventh study, as one folder in a user's workspace, through Prefect, DVC and Ray."""

import json
import shutil

import pandas as pd
import pytest

from sdc.tasks.errors import InputError
from sdc.tasks.params.load import load_params
from sdc.tasks.train.runs import code_digest
from sdc.tasks.workspace import PACKAGE
from support import command


def test_a_folder_in_studies_runs_and_its_edits_are_seen(workspace):
    own = shutil.copytree(PACKAGE / "examples/largest", workspace.root / "studies/largest")
    assert "SM is right on" in command(workspace.root, "sdc", "run", "largest")
    test = pd.read_parquet(workspace.results("largest") / "runs.parquet").query("split == 'test'")
    assert test.ft.min() > 0.7
    assert test.ft_chance.tolist() == [0.25, 0.25]
    assert "A brighter tile is a larger number." in workspace.report.read_text()

    load_params(workspace)
    before = code_digest("largest")
    for file in ("training/__init__.py", "figures.py"):
        (own / file).write_text(f"{(own / file).read_text()}# edited\n")
    assert code_digest("largest") != before
    stages = [*(f"{x}@largest" for x in ("shard", "train", "score")), "report"]
    stale = json.loads(command(workspace.root, "dvc", "status", "--json", *stages))
    assert {*stale} == {"train@largest", "report"}


def test_it_cannot_take_a_built_in_name(workspace):
    shutil.copytree(PACKAGE / "examples/largest", workspace.root / "studies/vqa")
    with pytest.raises(InputError, match="studies/vqa: a study's name must be"):
        load_params(workspace)
