"""A workspace that 0.1.0 made and ran, with a plug-in, a study and a stage of the user's."""

import os
import pty
import shutil
import subprocess

import httpx
import pandas as pd
import pytest

import sdc
from sdc.tasks.core.errors import InputError
from sdc.tasks.core.fingerprint import PACKAGE
from sdc.tasks.core.workspace import Workspace
from sdc.tasks.core.yaml import read_document
from sdc.tasks.stored.upgrade import upgrade_pipeline
from support import assert_dvc_is_content, command, contents, edit, inspecting

pytestmark = pytest.mark.filterwarnings("ignore:.* is out of date")


@pytest.fixture
def root(tmp_path):
    shutil.unpack_archive(PACKAGE / "tests/stored/format-1-run.zip", root := tmp_path / "old")
    (root / ".sdc/code").symlink_to(PACKAGE)
    command(root, "git", "init")
    return root


def upgrade_the_study(root):
    shutil.rmtree(root / "studies/largest")
    shutil.copytree(PACKAGE / "examples/largest", root / "studies/largest")


def metrics(root, name):
    return pd.read_parquet(root / "results" / name / "runs.parquet")[["accuracy", "ft", "mass"]]


def test_it_opens_at_once_and_its_study_after_the_upgrade_step(root):
    before = contents(root, "runs", "results", "report")
    with pytest.warns(UserWarning, match=r"tiny is out of date: SDC Bench 0\.1\.0 made it"):
        model, test = sdc.load("tiny", "Sharp-2", 1, workspace=root)
    mass = sdc.score(model(test.inputs).attention, test.evidence)["mass"]
    assert mass == pytest.approx(metrics(root, "tiny").mass.iloc[-1], abs=1e-6)
    with pytest.raises(InputError, match=r"studies/largest/settings\.py, line 4: .*CHANGELOG\.md"):
        sdc.load("largest", workspace=root)

    assert "--rescore" in command(root, "sdc", "run", "--dry-run")
    assert Workspace(root).format() == 1
    assert "keeping your stage copy. The old" in command(root, "sdc", "list")
    assert "CHANGELOG.md" in command(root, "dvc", "repro", status=255)
    with inspecting(root, "tiny") as (server, url):
        assert "out of date" in server.stdout.readline()
        assert "out of date" in httpx.get(url, trust_env=False).text
    upgrade_the_study(root)
    model, test = sdc.load("largest", workspace=root)
    mass = sdc.score(model(test.inputs).attention, test.evidence)["mass"]
    assert mass == pytest.approx(metrics(root, "largest").mass.iloc[-1], abs=1e-6)
    assert contents(root, "runs", "results", "report") == before


def test_the_migration_keeps_what_the_user_added(root):
    pipeline = root / "dvc.yaml"
    edit(pipeline, "cmd: cp", "cmd: ls ${code} ${mine} && cp")
    edit(pipeline, "stages:\n", "  - mine: .\nplots: [a.csv]\nstages:\n")
    edit(pipeline, "        - inputs\n", "        - inputs\n        - extra\n")
    old, before = read_document(pipeline), pipeline.read_bytes()
    assert "Your edits to our stages are not carried over" in upgrade_pipeline(Workspace(root))
    new = read_document(pipeline)
    assert (new["stages"]["copy"], new["plots"]) == (old["stages"]["copy"], ["a.csv"])
    assert new["vars"] == [{"code": ".sdc/code", "format": 2}, {"mine": "."}, {"audits": {}}]
    assert (root / ".sdc/code").is_symlink()
    assert next(root.glob("kept/*/dvc.yaml")).read_bytes() == before
    assert upgrade_pipeline(Workspace(root)) is None


def test_a_terminal_is_asked_before_anything_is_retrained(root):
    before = contents(root, "shards", "runs")
    keyboard, terminal = pty.openpty()
    os.write(keyboard, b"n\n")
    done = subprocess.run(["sdc", "run"], cwd=root, stdin=terminal, capture_output=True, text=True)
    for end in (keyboard, terminal):
        os.close(end)
    assert (done.returncode, "Train them again?" in done.stdout) == (1, True)
    assert "`sdc run --rescore`" in done.stdout
    assert contents(root, "shards", "runs") == before


def test_a_rescore_refuses_runs_of_other_settings(root):
    edit(root / "params.yaml", "segments: 4", "segments: 5")
    output = command(root, "sdc", "run", "tiny", "--rescore", status=2)
    assert "data.segments was 4 and is now 5" in output


def test_a_rescore_trains_nothing_and_a_plain_run_brings_all_up_to_date(root, tmp_path):
    runs, stored = contents(root, "runs"), contents(root, ".sdc/store")
    before = {name: metrics(root, name) for name in ("tiny", "largest")}
    upgrade_the_study(root)
    command(root, "sdc", "list")
    command(root, "dvc", "repro", "shard@tiny")  # as a run that was stopped after this leaves it,
    shutil.rmtree(root / "runs/tiny")  # once DVC has begun to train
    output = command(root, "sdc", "run", "--rescore")
    assert ("train@" in output, "out of date" in output) == (False, False)
    label = "Rescored: SDC Bench 0.1.0 trained these runs"
    notices = Workspace(root).report.read_text().count(f'class="notice">{label}')
    assert output.count(label) == notices == 2
    assert contents(root, "runs") == runs
    for name, table in before.items():
        pd.testing.assert_frame_equal(metrics(root, name), table, atol=1e-5)

    edit(
        root / "params.yaml",
        "  largest:" + Workspace(root).params.read_text().partition("  largest:")[2],
        "",
    )
    shutil.rmtree(root / "results/largest")
    command(root, "dvc", "remote", "add", "--default", "shared", str(tmp_path / "remote"))
    output = command(root, "sdc", "run", "--push")
    assert output.index("--rescore") < output.index("runs: 4 to train")
    assert "Rescored" not in output + Workspace(root).report.read_text()
    assert stored.items() <= contents(root, ".sdc/store").items()
    command(root, "dvc", "repro", "copy")
    assert_dvc_is_content(root)
    assert [x.name for x in root.glob("kept/*/*")] == ["dvc.yaml"]

    command(root, "git", "add", ".")
    command(root, "git", "-c", "user.name=x", "-c", "user.email=x@example.org", "commit", "-m", "x")
    command(root, "git", "clone", ".", str(colleague := tmp_path / "colleague"))
    output = command(colleague, "sdc", "run", "--set", "compute.workers=2")
    assert ("done in" in output, "out of date" in output) == (False, False)
    assert contents(colleague, "results", "report") == contents(root, "results", "report")
