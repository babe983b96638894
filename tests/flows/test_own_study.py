"""A seventh study, as one folder in a user's workspace, through Prefect, DVC and Ray."""

import shutil

import pandas as pd
import pytest

import sdc.study
from sdc.tasks.core.errors import InputError
from sdc.tasks.core.fingerprint import PACKAGE
from sdc.tasks.core.syntax import read_syntax
from sdc.tasks.params.load import load_params, prepare_params
from support import command, edit


def test_a_folder_in_studies_runs_and_its_edits_are_seen(workspace):
    own = shutil.copytree(PACKAGE / "examples/largest", workspace.root / "studies/largest")
    output = command(workspace.root, "sdc", "run", "largest")
    assert "Does it point at the evidence?" in output
    assert "not tested" not in output
    test = pd.read_parquet(workspace.results("largest") / "runs.parquet").query("split == 'test'")
    assert test.ft.min() > 0.7
    assert test.ft_chance.tolist() == [0.25, 0.25]
    assert "A brighter tile is a larger number." in workspace.report.read_text()

    edit(own / "training.py", "nn.Linear(2, 1)", "nn.Linear(2, 1, bias=False)")
    edit(own / "figures.py", "brighter", "lighter")
    edit(own / "data.py", "import numpy", "# edited\nimport numpy")
    planned = command(workspace.root, "sdc", "run", "largest", "--dry-run")
    assert "Would run: train@largest, score@largest, report." in planned
    assert "--rescore" not in planned  # the edit is the user's own, and no upgrade


def test_it_imports_nothing_of_ours_but_the_public_module():
    for file in (PACKAGE / "examples/largest").glob("*.py"):
        ours = [x for x in read_syntax(file.read_bytes()).uses if x.startswith("sdc")]
        assert all(name.startswith("sdc.study") for name in ours)
    assert all(getattr(sdc.study, name) is not None for name in dir(sdc.study))


def test_a_fault_in_it_is_named_and_spares_other_experiments(workspace):
    own = shutil.copytree(PACKAGE / "examples/largest", workspace.root / "studies/largest")
    prepare_params(workspace, ["largest"])
    edit(own / "settings.py", "Count = 4", "Cuont = 4")
    output = command(workspace.root, "sdc", "run", "largest", status=2)
    assert "studies/largest/settings.py, line 8: NameError" in output
    assert "Would run: download@digits" in command(
        workspace.root, "sdc", "run", "digits", "--dry-run"
    )


def test_it_cannot_take_a_built_in_name(workspace):
    shutil.copytree(PACKAGE / "examples/largest", workspace.root / "studies/vqa")
    with pytest.raises(InputError, match="studies/vqa: a study's name must be"):
        load_params(workspace)
