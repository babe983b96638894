import json
import shutil

import pytest

from sdc.flows.new_workspace import create_workspace
from sdc.tasks.core.workspace import Stage, Workspace
from sdc.tasks.params.load import load_params
from sdc.tasks.stages import cluster
from sdc.tasks.stages.fingerprint import prepare
from sdc.tasks.stages.pipeline import make_output
from sdc.tasks.stored.origin import Origins
from sdc.tasks.training.worker import Message
from support import Notes, code_blocks, edit, run_here, write_files

PARAMS = """\
sources: {}
experiments:
  x:
    study: mosaic
    data: {path: own, train: 20, validation: 9, test: 9}
    train: {variants: [SM-0, Sharp-0], plugins: plugins/sharp.py, seeds: [0, 1], epochs: 1}
    score: {}
compute: {gpu: false}
"""
POINTS = {
    "name": "own",
    "deviation": 1,
    "foreground": {"a": [1], "b": [2]},
    "background": {"c": [3]},
}


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    workspace = create_workspace(tmp_path_factory.mktemp("origin"))
    files = {
        "params.yaml": PARAMS,
        "own/distribution.json": json.dumps({"version": 1, **POINTS}),
        "plugins/sharp.py": "import helper\n" + code_blocks("your-mechanism.md", "python")[0],
        "plugins/helper.py": "SCALE = 1  # unused",
    }
    write_files(workspace.root, {name: text.encode() for name, text in files.items()})
    run_here(workspace)
    return workspace.root


@pytest.fixture
def root(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "copy")


def origins(root):
    return Origins(Workspace(root), load_params(Workspace(root)))


@pytest.mark.parametrize(
    ("file", "old", "new", "reason"),
    [
        ("params.yaml", "epochs: 1", "epochs: 2", "train.epochs was 1 and is now 2"),
        ("params.yaml", "test: 9", "test: [9, 8]", "data.test was 9 and is now [8, 9]"),
        (
            "params.yaml",
            "score: {}",
            "score: {examples: 3}",
            "score.examples was 1000 and is now 3",
        ),
        ("params.yaml", "epochs: 1", "epochs: 1, schedule: constant", None),
        ("params.yaml", "gpu: false", "workers: 2", None),
        ("own/distribution.json", "[3]", "[4]", "its data has changed"),
        ("plugins/helper.py", "= 1", "= 2", "a plug-in, or code that it imports, has changed"),
        ("plugins/helper.py", "unused", "not used", None),
        ("plugins/sharp.py", "a quarter", "a fourth", "a plug-in's description has changed"),
    ],
)
def test_a_result_says_why_it_is_out_of_date(root, file, old, new, reason):
    assert origins(root).results("x").notice == ""
    edit(root / file, old, new)
    assert origins(root).results("x").changes == ((reason,) if reason else ())
    assert bool(origins(root).model_changes("x")) == bool(
        reason and not reason.startswith(("score", "a plug-in's"))
    )


def test_a_result_is_current_on_a_machine_without_the_users_data(root):
    shutil.rmtree(root / "own")
    assert origins(root).results("x").changes == ()


def test_scoring_alone_does_not_make_old_runs_current(root):
    edit(root / "params.yaml", "epochs: 1", "epochs: 2")
    make_output(origins(root), Stage("score", "x"), Notes())
    assert origins(root).results("x").changes == ("train.epochs was 1 and is now 2",)


@pytest.mark.parametrize(
    ("seeds", "note"),
    [
        ("[0]", "runs: 0 to train, 2 in the run store"),
        ("[0, 1, 2]", "runs: 4 to train, 2 in the run store"),
        ("[0, 1]", "runs: 2 to train, 2 in the run store"),  # as `dvc repro --force` would
    ],
)
def test_another_machine_keeps_finished_runs_but_never_mixes_them(root, monkeypatch, seeds, note):
    """Two workers make a difference to the plug-in's variant alone."""
    edit(root / "params.yaml", "gpu: false", "gpu: false, workers: 2")
    edit(root / "params.yaml", "[0, 1]", seeds)
    prepare(origins(root), [stage := Stage("train", "x")], display := Notes())

    def fail_them_all(job, groups, *rest):
        rest[-1](Message(tuple(x.key for y in groups for x in y), 1, failed="untried"))

    monkeypatch.setattr(cluster, "run_on_ray", fail_them_all)
    make_output(origins(root), stage, display)
    assert note in display.notes
