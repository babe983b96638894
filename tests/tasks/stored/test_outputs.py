import shutil
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sdc.tasks.core.errors import InputError
from sdc.tasks.core.workspace import Stage, Workspace
from sdc.tasks.stored.outputs import protect, replacing
from support import Notes, contents, write_files

REPORT = Stage("report")
FILES = st.dictionaries(st.sampled_from(["a", ".b", "c/d", "c/é f"]), st.binary(max_size=1))


def write_report(workspace, files):
    with replacing(workspace, REPORT, Notes()) as folder:
        write_files(folder, files)


@given(st.lists(st.tuples(FILES, FILES), min_size=1, max_size=3))
def test_just_what_the_user_wrote_is_kept(tmp_path_factory, rounds):
    workspace, theirs = Workspace(tmp_path_factory.mktemp("outputs")), []
    for ours, edits in rounds:
        write_report(workspace, ours)
        write_files(workspace.output(REPORT), edits)
        theirs += [(Path("report", name), x) for name, x in edits.items() if ours.get(name) != x]
    write_report(workspace, {"last": b"ours"})
    kept = [x for day in workspace.root.glob("kept/*") for x in contents(day, ".").items()]
    assert sorted(kept) == sorted(theirs)
    assert contents(workspace.root, "report") == {Path("report/last"): b"ours"}


def test_a_file_added_while_the_stage_runs_is_kept(tmp_path):
    with replacing(Workspace(tmp_path), REPORT, display := Notes()):
        write_files(tmp_path, {"report/late.md": b"mine"})
    [kept] = tmp_path.glob("kept/*/report/late.md")
    where = kept.relative_to(tmp_path)
    assert display.notes == [f"report/late.md: not a file that we wrote. It is now {where}."]


def test_a_link_is_kept_and_what_it_leads_to_is_left_alone(tmp_path):
    write_files(tmp_path, {"site/index.html": b"mine"})
    (tmp_path / "report").symlink_to(tmp_path / "site")
    write_report(Workspace(tmp_path), {"index.html": b"ours"})
    assert (tmp_path / "site/index.html").read_bytes() == b"mine"
    assert next(tmp_path.glob("kept/*/report")).readlink() == tmp_path / "site"


def test_a_stage_that_fails_leaves_the_last_output(tmp_path):
    write_report(Workspace(tmp_path), {"a": b"old"})
    with pytest.raises(TypeError):
        write_report(Workspace(tmp_path), {"a": b"new", "b": None})
    assert contents(tmp_path, "report") == {Path("report/a"): b"old"}
    assert not any(tmp_path.glob("*.partial"))


@pytest.mark.parametrize("has_cache", [True, False])
def test_what_dvc_lock_lists_is_ours(tmp_path, has_cache):
    shutil.unpack_archive(Path(__file__).parents[2] / "stored/format-1-run.zip", tmp_path)
    if not has_cache:
        shutil.rmtree(tmp_path / ".dvc/cache")
    stages = [
        Stage("download", "gaussians"),
        Stage("train", "tiny"),
        Stage("score", "tiny"),
        REPORT,
    ]
    (tmp_path / "data/gaussians/.DS_Store").touch()
    protect(Workspace(tmp_path), stages, display := Notes())
    assert display.notes == []
    (tmp_path / "data/gaussians/notes.txt").touch()
    with pytest.raises(InputError, match=r"data/gaussians/notes\.txt: not a file that we wrote"):
        protect(Workspace(tmp_path), stages, display)
