"""Commands change nothing that is not ours, and no result outlives the files that it came from."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest

from sdc.tasks.audit import loading
from sdc.tasks.core.errors import InputError
from sdc.tasks.core.files import dump_json
from sdc.tasks.core.workspace import Stage
from sdc.tasks.datasets.entries import unpack
from sdc.tasks.params.load import load_params
from sdc.tasks.stages import audit_stage
from sdc.tasks.stages.pipeline import run_stage
from sdc.tasks.stored.origin import Origins
from support import (
    Notes,
    command,
    contents,
    edit,
    finish_here,
    make_experiment,
    mnist_files,
    tar_gz,
    write_files,
)
from text_models import AUDITS, saved

AUDIT = Stage("audit", "first")
THEIRS = (
    b"vars:\n  - format: 1\nstages:\n  train:\n    cmd: python train.py  # no sdc stage train\n"
)


def test_another_dvc_project_is_left_alone(tmp_path):
    write_files(tmp_path, {"dvc.yaml": THEIRS, "params.yaml": b"lr: 1\n"})
    np.savez(tmp_path / "maps.npz", attention=[[1, 2, 3]], evidence=[[0, 0, 1]])
    before = sorted(tmp_path.iterdir())
    command(tmp_path, "sdc", "score", "maps.npz")
    command(tmp_path, "sdc", "list")
    assert "is not in a workspace" in command(tmp_path, "sdc", "clean", "--yes", status=2)
    assert (sorted(tmp_path.iterdir()), (tmp_path / "dvc.yaml").read_bytes()) == (before, THEIRS)


def test_a_command_that_needs_no_workspace_writes_nothing_in_one(workspace):
    (workspace.root / "plugins").rmdir()
    command(workspace.root, "sdc", "score", "missing.csv", status=2)
    command(workspace.root, "sdc", "explain", "no/such/folder", "cat.png", status=2)
    assert not (workspace.root / "plugins").exists()


def test_clean_and_remove_delete_only_our_files_in_a_shared_store(workspace, tmp_path):
    (scratch := tmp_path / "scratch").mkdir()
    workspace.private.mkdir(exist_ok=True)
    workspace.store.symlink_to(scratch)
    workspace.ask_for("digits", ["a" * 24])
    workspace.ask_for("digits", [])
    (tmp_path / "set.tgz").write_bytes(tar_gz({"x/1.txt": b"1", "x/2.txt": b"2"}))
    unpacked = unpack(tmp_path / "set.tgz", workspace.store / "unpacked").relative_to(
        workspace.private
    )
    ours = [f"store/runs/{'a' * 24}/run.json", f"store/checkpoints/{'a' * 24}.safetensors"]
    ours += [f"store/features/{'c' * 24}/dd/{'d' * 32}.npy", "curves/digits/SM_seed0_aaaaaaaa.csv"]
    theirs = [f"store/{x}/thesis/mine.npy" for x in ("runs", "features", "downloads", "unpacked")]
    theirs += [f"store/runs/{'a' * 24}/notes.md", f"store/runs/{'b' * 24}/run.json"]
    theirs += ["store/checkpoints/best.safetensors", "store/audits/2024.csv"]
    theirs += ["curves/digits/mine.csv", "report/digits/notes.md", f"{unpacked}/x/2.txt"]
    write_files(workspace.private, dict.fromkeys([*ours, *theirs], b"written"))
    command(workspace.root, "sdc", "remove", "digits", "--yes")
    command(workspace.root, "sdc", "clean", "--yes")
    every = [*ours, *theirs, f"{unpacked}/x/1.txt"]
    assert [x for x in every if (workspace.private / x).exists()] == theirs
    with pytest.raises(InputError, match=r"2\.txt: is not as set\.tgz has it"):
        unpack(tmp_path / "set.tgz", workspace.store / "unpacked")


def texts(evidence):
    rows = ({"text": f"one two three {n}", "evidence": evidence} for n in range(6))
    return "\n".join(map(json.dumps, rows))


@pytest.fixture
def root(workspace, monkeypatch):
    saved("GPT-2", workspace.root / "inputs/first")
    (workspace.root / "inputs/own.jsonl").write_text(texts("two"))
    workspace.params.write_text(AUDITS.replace("ioi", "inputs/own.jsonl, maps: last"))
    monkeypatch.chdir(workspace.root)
    return workspace.root


def test_evidence_that_changes_during_a_run_and_is_put_back_leaves_nothing_stale(
    workspace, root, monkeypatch
):
    run_stage(workspace, AUDIT, Notes(), debug=True)
    right, fingerprint = contents(root, "results"), workspace.fingerprints / "audit/first"
    shutil.rmtree(workspace.store)
    done, file, open_queries = (
        fingerprint.read_text(),
        root / "inputs/own.jsonl",
        audit_stage.open_queries,
    )

    def while_changed(*given):
        file.write_text(texts("three"))
        queries = open_queries(*given)
        file.write_text(texts("two"))
        return queries

    with monkeypatch.context() as patch:
        patch.setattr(audit_stage, "open_queries", while_changed)
        run_stage(workspace, AUDIT, Notes(), debug=True)
    assert Origins(workspace, load_params(workspace)).changes(AUDIT) == ["its data has changed"]
    assert fingerprint.read_text() != done  # DVC records it, and so runs the stage again
    run_stage(workspace, AUDIT, Notes(), debug=True)
    assert (contents(root, "results"), fingerprint.read_text()) == (right, done)


def test_an_audit_stays_at_its_commit_when_its_other_settings_change(workspace, root, monkeypatch):
    commits = iter("abc")

    def from_the_hub(name, device, revision, **_):
        model = loading.load_model("inputs/first", device)
        return replace(model, name=name, revision=revision or 40 * next(commits))

    def commit_after(old, new):
        edit(workspace.params, old, new)
        run_stage(workspace, Stage("fingerprint"), Notes(), [AUDIT])
        shutil.rmtree(root / "results", ignore_errors=True)  # as DVC does
        run_stage(workspace, AUDIT, Notes(), debug=True)
        return json.loads((root / "results/first/summary.json").read_text())["revision"][0]

    monkeypatch.setattr(audit_stage, "load_model", from_the_hub)
    monkeypatch.setattr(audit_stage, "judge_queries", lambda queries, *_: queries.model.revision)
    monkeypatch.setattr(
        audit_stage, "dump_audit", lambda _, x, __: {"summary.json": dump_json({"revision": x})}
    )
    assert commit_after("inputs/first", "lab/model") == "a"
    assert commit_after("examples: 40", "examples: 5") == "a"
    shutil.rmtree(workspace.private)  # as in a colleague's clone
    assert commit_after("examples: 5", "examples: 4") == "a"
    assert commit_after("lab/model", "lab/other") == "b"
    assert commit_after("lab/other", "lab/other, revision: fff") == "f"


def test_a_new_table_of_groups_reruns_its_audit(workspace, root):
    edit(workspace.params, "maps: last", "groups: inputs/groups.csv")
    origins = []
    for group in "ab":
        (root / "inputs/groups.csv").write_text(f"name,group\nline 1,{group}")
        origins.append(Origins(workspace, load_params(workspace)).current(AUDIT))
    assert origins[0] != origins[1]


def test_a_workspaces_report_has_only_the_last_name_of_an_experiments_data(tmp_path):
    write_files(tmp_path / "clients/scans", mnist_files())
    data = {"path": str(tmp_path / "clients/scans"), "format": "mnist", "segments": 2}
    experiment = make_experiment(data=data | {"train": 50, "validation": 8, "test": 8}, epochs=1)
    _, page = finish_here(tmp_path / "workspace", experiment)
    assert ("path: …/scans" in page, "clients" in page) == (True, False)
