"""`sdc run` on real Prefect, DVC and Ray. Most tests start from a copy of a finished workspace."""

import json
import os
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pandas as pd
import pytest

from sdc.flows.new_workspace import create_workspace
from sdc.flows.server import prefect_server
from sdc.tasks.workspace import PACKAGE, Workspace
from support import TINY_PARAMS, cifar10_files, command, tar_gz, write_files


def contents(root, *folders):
    files = [file for folder in folders for file in (root / folder).rglob("*") if file.is_file()]
    assert files
    return {file.relative_to(root): file.read_bytes() for file in files}


def stages_that_worked(output):
    stages = [line for line in output.splitlines() if not line.startswith(" ") or "done in" in line]
    return [stages[index - 1] for index, line in enumerate(stages) if "done in" in line]


@pytest.fixture(scope="module")
def first_run(tmp_path_factory):
    workspace = create_workspace(tmp_path_factory.mktemp("first") / "a work space")
    workspace.params.write_text(TINY_PARAMS)
    return workspace.root, command(workspace.root, "sdc", "run")


@pytest.fixture(scope="module")
def server(first_run):
    """The first run started its own Prefect server. The others share this one."""
    with prefect_server(Workspace(first_run[0])) as url:
        yield url


@pytest.fixture
def root(first_run, server, tmp_path, monkeypatch):
    monkeypatch.setenv("PREFECT_API_URL", server)
    return shutil.copytree(first_run[0], tmp_path / "copy", symlinks=True)


@pytest.fixture
def editable(tmp_path):
    """The package installed somewhere else, where a test may edit it, and how to run that copy."""
    package = tmp_path / "install/sdc"
    for name in ("flows", "models", "tasks"):
        shutil.copytree(PACKAGE / name, package / name)
    shutil.copy(PACKAGE / "__init__.py", package)
    return package, {**os.environ, "PYTHONPATH": str(package.parent)}


def test_the_terminal_shows_stages_then_the_table_and_no_chatter(first_run):
    root, output = first_run
    stages = ["download@gaussians", "shard@tiny", "train@tiny", "score@tiny", "report"]
    assert stages_that_worked(output) == stages
    summary = json.loads((root / "results/tiny/summary.json").read_text())
    accuracy = summary["variants"]["ER-2"]["test"]["accuracy"]["mean"]
    assert f"{100 * accuracy:.1f} ±" in next(
        x for x in output.splitlines() if x.startswith("ER-2  ")
    )
    assert output.endswith(f"Report: {root}/report/index.html\n")
    assert not any(word in output for word in ("INFO", "Ray", "refect"))
    assert "Beginning flow run" in (root / ".sdc/run.log").read_text()


def test_each_stage_is_a_prefect_task_with_its_logs(first_run):
    query = "select name, state_type, message from task_run join log on task_run_id = task_run.id"
    with closing(sqlite3.connect(Path(os.environ["PREFECT_HOME"], "prefect.db"))) as database:
        rows = database.execute(query.replace("name", "task_run.name")).fetchall()
    assert ("train@tiny", "COMPLETED", "runs: 4 to train, 0 in the run store") in rows
    assert {name for name, state, _ in rows if state == "COMPLETED"} >= {"shard@tiny", "report"}


def test_a_second_run_does_nothing_and_dvc_agrees(root):
    assert "Everything is up to date" in command(root, "sdc", "run")
    planned = command(root, "sdc", "run", "--dry-run", "--set", "experiments.tiny.train.epochs=7")
    assert "Would run: train@tiny, score@tiny, report." in planned
    assert json.loads(command(root, "dvc", "status", "--json")) == {}
    assert "variants.SM-0.test.ft.mean" in command(root, "dvc", "metrics", "show")


def test_dvc_repro_alone_gives_the_same_bytes(first_run, workspace):
    workspace.params.write_text(TINY_PARAMS)
    command(workspace.root, "dvc", "repro")
    outputs = ("shards", "runs", "results", "report")
    assert contents(workspace.root, *outputs) == contents(first_run[0], *outputs)


def test_a_new_seed_trains_alone_and_going_back_trains_nothing(root):
    before = contents(root, "results")
    output = command(root, "sdc", "run", "--set", "experiments.tiny.train.seeds=[0,1,2]")
    assert "runs: 2 to train, 4 in the run store" in output
    output = command(root, "sdc", "run", "--set", "experiments.tiny.train.seeds=[0,1]")
    assert stages_that_worked(output) == []
    assert contents(root, "results") == before


def test_editing_the_report_retrains_nothing(root, editable):
    package, env = editable
    for file in ("tasks/report/page.css", "tasks/studies/mosaic/figures/plots.py"):
        (package / file).write_text(
            (package / file).read_text().replace("#ffa90e", "#ff0000") + "\n"
        )
    output = command(root, "sdc", "run", "--set", "compute.cpus=1", env=env)
    assert stages_that_worked(output) == ["report"]


def test_editing_a_mechanism_retrains_and_a_run_that_fails_spares_the_others(root, editable):
    package, env = editable
    file = package / "models/shared/mechanisms.py"
    file.write_text(
        f"{file.read_text()}\n\ndef entropy(attention):\n    raise ValueError('oops')\n"
    )
    output = command(root, "sdc", "run", env=env, status=1)
    assert "runs: 4 to train, 0 in the run store" in output
    assert "ER-2 (seed 1, lr 0.01, entropy_weight 0.003) failed: ValueError: oops" in output
    runs = pd.read_parquet(root / "results/tiny/runs.parquet")
    assert set(zip(runs.variant, runs.status, strict=True)) == {("SM-0", "ok"), ("ER-2", "failed")}
    assert "runs: 2 to train, 2 in the run store" in command(root, "sdc", "run", env=env, status=1)


def test_a_truncated_shard_is_named_and_restored(root):
    before = contents(root, "shards", "results")
    os.truncate(root / "shards/tiny/train-000000.tar", 5000)
    assert "train-000000.tar: truncated" in command(root, "sdc", "stage", "train", "tiny", status=2)
    output = command(root, "sdc", "run")
    assert "train-000000.tar: truncated" in output
    assert contents(root, "shards", "results") == before


def test_a_corrupt_archive_leaves_earlier_results_as_they_were(root, tmp_path):
    before = contents(root, "shards", "runs", "results", "report")
    write_files(tmp_path / "own", {"cifar.tar.gz": tar_gz(cifar10_files())[:9999]})
    output = command(root, "sdc", "run", "tiny", "--data", "../own", status=2)
    assert "own/cifar.tar.gz: corrupt or truncated" in output
    assert contents(root, "shards", "runs", "results", "report") == before
