import re
import sys

import pytest

from sdc.tasks.core.files import FORMAT_VERSION
from sdc.tasks.core.fingerprint import PACKAGE
from sdc.tasks.datasets.sources import download_size
from sdc.tasks.params.presets import members
from sdc.tasks.studies import BUILT_IN
from support import command


def imported_by(statement):
    output = command(None, sys.executable, "-c", f"import sys; {statement}; print(*sys.modules)")
    return {name.partition(".")[0] for name in output.split()}


def test_help_imports_nothing_heavy():
    assert not imported_by("import sdc.flows.cli") & {"torch", "numpy", "prefect", "dvc", "ray"}
    assert all(name in command(None, "sdc", "--help") for name in ("init", "list", "run"))


def test_training_and_scoring_import_without_the_pipelines_libraries():
    studies = (f"sdc.tasks.studies.{name}.training" for name in BUILT_IN)
    modules = ", ".join(["sdc.tasks.training.loop", "sdc.tasks.stages.score", *studies])
    pipeline = {"ray", "dvc", "prefect", "webdataset", "pydantic", "ruamel"}
    assert not imported_by(f"import {modules}") & pipeline


def test_private_names_stand_in_one_module_each():
    private = re.compile(r"(?:from|import) (torch|ray)[\w.]*(?:\._|\.experimental| import _)")
    files = [
        x for top in ("flows", "models", "tasks", "infra") for x in (PACKAGE / top).rglob("*.py")
    ]
    found = {(name, file.stem) for file in files for name in private.findall(file.read_text())}
    assert found == {("torch", "torch_internals"), ("ray", "ray_internals")}
    loaded = "import sys, sdc.tasks.stages.train, sdc.tasks.stages.score; print(*sys.modules)"
    assert "_internals" not in " ".join(
        x for x in command(None, sys.executable, "-c", loaded).split() if x.startswith("sdc")
    )


def test_list_shows_sizes_and_variants(tmp_path):
    output = command(tmp_path, "sdc", "list")
    assert "170 MB" in next(line for line in output.splitlines() if line.startswith("cifar "))
    assert "SpMax-6" in output


def test_init_keeps_what_is_there_and_never_overwrites(tmp_path):
    (tmp_path / ".gitignore").write_text("mine")
    command(tmp_path, "sdc", "init", ".")
    assert (tmp_path / ".gitignore").read_text().startswith("mine\n/.sdc/\n")
    assert "train@digits" in command(tmp_path, "dvc", "stage", "list")
    assert "already has dvc.yaml" in command(tmp_path, "sdc", "init", ".", status=2)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["gausians"], "Did you mean 'gaussians'?"),
        (["--set", "compute.cpus=[red]"], "not ['red']"),
        (["cifar", "--data", "nowhere"], "no such file or folder"),
    ],
)
def test_bad_input_exits_with_2_before_anything_starts(workspace, words, message):
    before = workspace.params.read_bytes()
    assert message in command(workspace.root, "sdc", "run", *words, status=2)
    assert workspace.params.read_bytes() == before
    assert not (workspace.root / "dvc.lock").exists()


def test_outside_a_workspace(tmp_path):
    assert "sdc init" in command(tmp_path, "sdc", "run", status=2)


def test_a_dry_run_of_the_papers_shows_the_cost_and_changes_nothing(workspace):
    before = workspace.params.read_bytes()
    output = command(workspace.root, "sdc", "run", "paper", "--dry-run")
    assert "Left out cars-paper, whose data you bring" in output
    rows = {line.split()[0]: line.split()[1:5] for line in output.splitlines()}
    assert rows["birds-paper"] == ["pooling", "18", "1,151", "MB"]
    assert rows["capsules-cifar10-paper"][2] == "none"  # cifar-paper fetches it
    assert "download@coco, " in output
    assert workspace.params.read_bytes() == before
    assert not workspace.source("gaussians").exists()


def test_the_tour_has_each_study_once_and_downloads_nothing():
    tour = members("tour").values()
    assert [x.experiment["study"] for x in tour] == [*BUILT_IN]
    assert not any(download_size(x.source) for x in tour)


def test_a_workspace_of_a_newer_format_is_refused(workspace):
    pipeline = workspace.root / "dvc.yaml"
    pipeline.write_text(pipeline.read_text().replace(f"format: {FORMAT_VERSION}", "format: 99"))
    assert f"version 99, and this release reads up to {FORMAT_VERSION}" in command(
        workspace.root, "sdc", "run", status=2
    )
