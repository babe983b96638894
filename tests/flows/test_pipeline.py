"""`sdc run` on real DVC, Prefect and Ray. Most tests start from a copy of a finished workspace."""

import json
import os
import shutil
import signal
import socket
import sqlite3
import subprocess
import time
from contextlib import closing, suppress
from pathlib import Path

import pandas as pd
import psutil
import pytest

import sdc
from faults import assert_nothing_left
from sdc.flows.new_workspace import create_workspace
from sdc.flows.server import prefect_server
from support import (
    TINY_PARAMS,
    assert_dvc_is_content,
    cifar10_files,
    command,
    contents,
    copy_package,
    edit,
    tar_gz,
    write_files,
)


def stages_that_worked(output):
    stages = [line for line in output.splitlines() if not line.startswith(" ") or "done in" in line]
    return [stages[index - 1] for index, line in enumerate(stages) if "done in" in line]


@pytest.fixture(scope="module")
def first_run(tmp_path_factory):
    workspace = create_workspace(tmp_path_factory.mktemp("first") / "a work space")
    workspace.params.write_text(TINY_PARAMS)
    (workspace.root / "random.py").write_text("raise SystemExit('not ours to import')")
    return workspace.root, command(workspace.root, "sdc", "run")


@pytest.fixture
def root(first_run, tmp_path):
    """A copy as `cp -rL` makes it."""
    return shutil.copytree(first_run[0], tmp_path / "copy")


@pytest.fixture
def editable(tmp_path):
    """The package installed somewhere else, where a test may edit it, and how to run that copy."""
    package = copy_package(tmp_path / "install")
    return package, {**os.environ, "PYTHONPATH": str(package.parent)}


def test_the_terminal_shows_stages_then_the_table_and_no_chatter(first_run):
    root, output = first_run
    stages = ["download@gaussians", "shard@tiny", "train@tiny", "score@tiny", "report"]
    assert stages_that_worked(output) == stages
    summary = json.loads((root / "results/tiny/summary.json").read_text())
    accuracy = summary["variants"]["ER-2"]["test"]["accuracy"]["mean"]
    verdicts, scores = (x.split() for x in output.splitlines() if x.startswith("ER-2  "))
    entry = summary["variants"]["ER-2"]
    assert verdicts[1::2] == [f"{x}," for x in entry["verdicts"].values()]
    assert verdicts[2::2] == [f"{x['mean']:z.0%}" for x in entry["sizes"].values()]
    assert scores[2] == f"{100 * accuracy:.1f}"
    assert output.index("Does it point at the evidence?") < output.index("Test set, in %")
    assert output.endswith(f"Report: {root}/report/index.html\n")
    assert not any(word in output for word in ("INFO", "Ray", "refect"))
    assert_nothing_left(root)


def test_with_a_server_each_stage_is_a_prefect_task_and_gives_the_same_bytes(first_run, workspace):
    """Behind a proxy, as on most university machines."""
    workspace.params.write_text(TINY_PARAMS)
    with prefect_server(workspace) as server, socket.socket() as proxy:
        proxy.bind(("127.0.0.1", 0))  # it refuses every connection
        address = "127.0.0.1:{1}".format(*proxy.getsockname())
        env = {k: x for k, x in os.environ.items() if k.lower() != "no_proxy"}
        env |= {"http_proxy": f"http://{address}", "ALL_PROXY": f"socks5://{address}"}
        env |= {"PREFECT_API_URL": server.url, "PREFECT_API_AUTH_STRING": server.secret}
        assert "refect" not in command(workspace.root, "sdc", "run", env=env)
    assert "Beginning flow run" in workspace.log.read_text()
    assert contents(workspace.root, "runs", "results") == contents(first_run[0], "runs", "results")
    query = "select name, state_type, message from task_run join log on task_run_id = task_run.id"
    with closing(sqlite3.connect(Path(os.environ["PREFECT_HOME"], "prefect.db"))) as database:
        rows = database.execute(query.replace("name", "task_run.name")).fetchall()
    assert ("train@tiny", "COMPLETED", "runs: 4 to train, 0 in the run store") in rows
    assert {name for name, state, _ in rows if state == "COMPLETED"} >= {"shard@tiny", "report"}


def test_a_second_run_does_nothing_and_dvc_agrees(root):
    assert "Everything is up to date" in command(root, "sdc", "run")
    planned = command(root, "sdc", "run", "--dry-run", "--set", "experiments.tiny.train.epochs=7")
    assert "Would run: train@tiny, score@tiny, report." in planned
    assert_dvc_is_content(root)
    assert "results/tiny/headline.json" in command(root, "dvc", "metrics", "show")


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
    assert stages_that_worked(output) == ["report"]
    assert contents(root, "results") == before


def test_editing_comments_or_the_report_retrains_nothing(root, editable):
    package, env = editable
    edit(package / "tasks/training/loop.py", "The training loop", "The one loop")
    edit(package / "tasks/training/task.py", "# all that", "# everything that")
    assert "Everything is up to date" in command(root, "sdc", "run", env=env)
    for file in ("tasks/report/templates/maps.js", "tasks/studies/mosaic/figures/__init__.py"):
        edit(package / file, "#ffa90e", "#ff0000")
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
    assert "so those runs will be trained again" in output
    # DVC alone has no log to put the failed runs' tracebacks in, so it prints them.
    again = subprocess.run(["dvc", "repro"], cwd=root, env=env, capture_output=True, check=True)
    assert b"runs: 2 to train, 2 in the run store" in again.stdout + again.stderr
    assert "Would run: train@tiny" in command(root, "sdc", "run", "--dry-run", env=env)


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


@pytest.mark.parametrize(("words", "status"), [(["sdc", "run"], 2), (["dvc", "repro"], 255)])
def test_an_edit_in_data_stops_the_run(root, words, status):
    edit(file := root / "data/gaussians/distribution.json", '"deviation": 0.1', '"deviation": 0.5')
    output = command(root, *words, status=status)
    assert "data/gaussians/distribution.json: edited since we wrote it" in output
    assert "Move it to inputs/gaussians/" in output
    assert '"deviation": 0.5' in file.read_text()


def test_the_users_files_in_any_other_output_are_kept_under_dvc_alone(root):
    outputs = ("shards", "runs", "results", "report")
    before = contents(root, *outputs)
    names = ("shards/tiny/a", "runs/tiny/.b", "results/tiny/c", "results/tiny/details/d/e.partial")
    own = {name: name.encode() for name in (*names, "report/notes.md", "report/tiny/test.csv")}
    write_files(root, own)
    shutil.rmtree(root / ".sdc")  # as in a clone, which has only dvc.lock to go by
    output = command(root, "dvc", "repro")
    [kept] = (root / "kept").iterdir()
    assert contents(kept, ".") == {Path(name): content for name, content in own.items()}
    assert all(f"It is now kept/{kept.name}/{name}." in output for name in own)
    assert contents(root, *outputs) == before
    assert_dvc_is_content(root)


@pytest.mark.parametrize("words", [["sdc", "run"], ["dvc", "repro"]])
def test_a_closed_terminal_leaves_the_last_report(root, start, words):
    before = contents(root, "report")
    (root / "results/notes.md").touch()
    shutil.rmtree(root / ".sdc/report")
    driver = start(root, "setsid", *words)
    driver.wait_for(lambda: any(root.glob(".report.*")))
    os.killpg(driver.process.pid, signal.SIGHUP)
    assert driver.process.wait(timeout=100) != 0
    assert_nothing_left(root)
    assert contents(root, "report") == before


def test_the_report_marks_the_results_that_a_run_left_behind(root):
    block = TINY_PARAMS.partition("  tiny:")[2].partition("compute")[0]
    edit(root / "params.yaml", "compute: {}", f"  twin:{block}")
    output = command(root, "sdc", "run", "twin", "--set", "experiments.tiny.train.epochs=7")
    assert "runs: 0 to train" in output
    notice = "tiny is out of date: train.epochs was 6 and is now 7."
    assert notice in (root / "report/index.html").read_text()
    for name in ("test.csv", "test.tex", "accuracy-against-ft.svg"):
        marked = [
            b"out of date" in (root / "report" / x / name).read_bytes() for x in ("tiny", "twin")
        ]
        assert marked == [True, False]
    overview = pd.read_csv(root / "report/overview.csv", index_col="experiment")["points at it"]
    assert overview["tiny"] == "out of date" != overview["twin"]
    with pytest.warns(UserWarning, match=notice):
        sdc.load("tiny", workspace=root)


def test_two_workers_listen_on_loopback_alone(root, start):
    edits = (
        "compute={workers: 2, cpus: 2}",
        "experiments.tiny.train={variants: SM-0, seeds: 0, epochs: 40}",
    )
    driver, listening = start(root, "sdc", "run", *(f"--set={x}" for x in edits)), set()
    while driver.process.poll() is None:
        with suppress(psutil.Error):
            for process in driver.descendants(""):
                sockets = (x for x in process.net_connections() if x.status == "LISTEN")
                listening |= {(process.name(), x.laddr.ip) for x in sockets}
        time.sleep(0.3)
    assert "runs: 1 to train" in driver.finish()
    assert any("RayTrainW" in name for name, _ in listening)
    assert [x for x in listening if not x[1].endswith(("127.0.0.1", "::1"))] == []
