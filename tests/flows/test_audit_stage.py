import json
import os
import re
import shutil
from functools import partial

import httpx
import pandas as pd
import pytest

import sdc
from sdc.tasks.audit.worker import Worker
from sdc.tasks.core.display import Silent
from sdc.tasks.core.errors import InputError
from sdc.tasks.core.workspace import Stage
from sdc.tasks.params.load import expand_groups, prepare_params
from sdc.tasks.stages.audit_stage import audit_stage
from sdc.tasks.stored.origin import Origins
from support import assert_dvc_is_content, command, inspecting
from text_models import AUDITS, assert_same_numbers, saved

PLUGIN = """import sdc

@sdc.register_map("sizes")
def sizes(call):
    return call.inputs.abs()
"""


def test_the_stage_gives_the_commands_numbers_and_audits_only_what_is_new(
    workspace, page, monkeypatch
):
    root = workspace.root
    workspace.params.write_text(AUDITS)
    saved("GPT-2", root / "inputs/first")
    saved("T5", root / "inputs/second")
    said = command(root, "sdc", "run")
    count = int(re.findall(r"slices: (\d+) done, 0 in the store", said)[0])
    monkeypatch.chdir(root)
    found = sdc.audit("inputs/first", "ioi", limit=40)
    assert_same_numbers(root / "results/first", found)
    assert (
        json.loads((root / "results/first/summary.json").read_text())["revision"]
        == found["revision"]
    )

    lost = sorted((workspace.store / "audits").rglob("*.safetensors"))[1:3]
    lost[0].unlink()
    lost[1].write_bytes(lost[1].read_bytes()[:100])
    (root / "plugins").mkdir(exist_ok=True)
    (root / "plugins/sizes.py").write_text(PLUGIN)
    second = "{model: inputs/second, data: induction, examples: 4, maps: [last, best-head, sizes]}"
    added = ["--set", f"audits.second={second}"]
    planned = command(root, "sdc", "run", *added, "--dry-run")
    assert "Would run: audit@second, report." in planned
    command(root, "sdc", "run", *added, "--set", "compute.cpus=1")
    assert not lost[0].exists()
    assert_dvc_is_content(root)
    said = command(root, "sdc", "stage", "audit", "first")
    assert any(f"slices: {x} done, {count - x} in the store" in said for x in (1, 2))
    assert_same_numbers(root / "results/first", found)

    assert "sizes" in {*pd.read_parquet(root / "results/second/maps.parquet")["map"]}
    assert "first" in command(root, "sdc", "compare", "first", "results/first")
    page.goto(workspace.report.as_uri())
    assert (
        page.locator("table").first.locator("tbody th").all_inner_texts()
        == ["first"] * 2 + ["second"] * 2
    )
    page.get_by_role("link", name="second", exact=True).click()
    page.get_by_text("second, on 4 examples").wait_for()
    with inspecting(root / "inputs", "second") as (_, url):
        reply = httpx.post(f"{url}ask", json={"run": 0, "example": 0}, trust_env=False).json()
    assert sum(reply["view"]["evidence"]) == 1

    shutil.rmtree(root / "inputs/second")
    saved("GPT-2", root / "inputs/first", seed=1)
    origins = Origins(workspace, prepare_params(workspace))
    assert origins.changes(Stage("audit", "first")) == ["its model's files have changed"]
    assert origins.changes(Stage("audit", "second")) == []
    (root / "plugins/sizes.py").write_text(PLUGIN.replace("abs", "square"))
    [change] = Origins(workspace, origins.params).changes(Stage("audit", "second"))
    assert change.startswith("a plug-in")
    (root / "plugins/sizes.py").write_text(PLUGIN)
    command(root, "sdc", "stage", "report")
    page.goto(workspace.report.as_uri())
    assert page.locator("table").first.locator("td", has_text="out of date").count() == 2
    assert len(pd.read_parquet(root / "results/second/heads.parquet")) == 8


def test_one_more_map_takes_only_the_work_for_that_map(workspace, monkeypatch):
    saved("GPT-2", workspace.root / "inputs/first")
    monkeypatch.chdir(workspace.root)
    done, do = [], Worker.do
    monkeypatch.setattr(Worker, "do", lambda self, piece: done.append(piece) or do(self, piece))
    for maps in ("best-head, grad-rollout", "best-head, grad-rollout, value-norm"):
        done.clear()
        workspace.params.write_text(AUDITS.replace("40", f"20, maps: [{maps}]"))
        origins = Origins(workspace, prepare_params(workspace))
        audit_stage(origins, "first", workspace.root / "out", Silent(), debug=True)
    assert {type(x).__name__ for x in done} == {"MapSlice", "RemovalSlice"}
    assert {name for x in done for name in x.parts} == {"value-norm"}
    found = sdc.audit("inputs/first", "ioi", limit=20, maps=maps)
    assert_same_numbers(workspace.root / "out", found)


def test_the_atlas_has_a_model_of_each_kind(workspace):
    names, _ = expand_groups(workspace, ["atlas"])
    params = prepare_params(workspace, names)
    assert [*params.audits] == names
    assert params.stages(names) == [*(Stage("audit", x) for x in names), Stage("report")]
    assert any("SmolVLM" in x.model for x in params.audits.values())


@pytest.mark.parametrize(
    ("override", "cause"),
    [
        ("audits.a={model: m}", "the key 'data' is missing"),
        ("audits.a={model: m, data: pet}", "Did you mean 'pets'"),
        ("audits.a={model: m, data: ioi, maps: rolout}", "audits.a.maps: .*Did you mean 'rollout'"),
        ("audits.a={model: m, data: .}", "overlaps the pipeline's outputs"),
        ("audits.digits={model: m, data: ioi}", "an experiment has that name"),
        ("audits={a;b: {model: m, data: ioi}}", "a name is text of"),
    ],
)
def test_a_wrong_audit_is_named_before_anything_runs(workspace, override, cause):
    before = workspace.params.read_bytes()
    with pytest.raises(InputError, match=cause):
        prepare_params(workspace, overrides=[override])
    assert workspace.params.read_bytes() == before


def test_a_read_only_home_is_done_without_or_named(workspace, tmp_path):
    if os.geteuid():
        pytest.skip("a mount namespace needs root")
    (home := tmp_path / "home").mkdir()
    env = {k: x for k, x in os.environ.items() if not k.startswith(("XDG_", "PREFECT_HOME"))}
    script = 'mount -t tmpfs -o ro tmpfs "$HOME" && exec "$@"'
    there = partial(
        command,
        workspace.root,
        "unshare",
        "--mount",
        "sh",
        "-c",
        script,
        "sh",
        env=env | {"HOME": str(home)},
    )
    workspace.params.write_text(AUDITS.replace("40", "8, maps: last"))
    saved("GPT-2", workspace.root / "inputs/first")
    assert "Warning" not in there("sdc", "run")  # it starts Ray
    said = there("sdc", "audit", "inputs/first", "--data", "xquad", status=1)
    assert "your home folder is read-only. Set XDG_CACHE_HOME" in said
