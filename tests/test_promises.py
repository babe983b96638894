"""What docs/contributing.md promises to keep. In tests/stored, things are only ever added."""

import dataclasses
import inspect
import json
import shutil
from pathlib import Path

import pandas as pd
import pytest
import typer

import sdc
import sdc.study
from sdc.flows.cli import app
from sdc.flows.new_workspace import create_workspace
from sdc.tasks.audit.settings import AuditSettings
from sdc.tasks.cite.settings import CiteSettings
from sdc.tasks.core.compute import ComputeSettings
from sdc.tasks.core.errors import InputError
from sdc.tasks.core.files import FORMAT_VERSION
from sdc.tasks.core.results import Results, read_audit
from sdc.tasks.core.study import Study
from sdc.tasks.inspect.bench import Workbench
from sdc.tasks.params.load import load_params
from sdc.tasks.params.presets import load_presets
from sdc.tasks.report.atlas import Audited, build_atlas
from sdc.tasks.report.export import Folder
from sdc.tasks.stored.load import open_runs
from sdc.tasks.studies import BUILT_IN
from support import report_here, score_here

STORED = Path(__file__).parent / "stored"
PROMISED = json.loads((STORED / "names.json").read_text())


def public_names():
    from sdc.flows.flow import full

    commands = typer.main.get_command(app).commands
    sections = {"compute": ComputeSettings, "audits": AuditSettings}
    sections |= {"audits that cite": CiteSettings} | {
        f"{name}.{part.lower()}": getattr(Study(name).settings, part)
        for name in BUILT_IN
        for part in ("Data", "Train", "Score")
    }
    exported = {f"sdc.{x}": getattr(sdc, x) for x in dir(sdc) if x[0] != "_"}
    functions = {k: x for k, x in exported.items() if callable(x)} | {"sdc/full": full.fn}
    return {
        "calls": {k: [*inspect.signature(x).parameters] for k, x in functions.items()},
        "commands": {
            k: [o for p in x.params for o in p.opts + p.secondary_opts] for k, x in commands.items()
        },
        "settings": {
            k: [field.name for field in dataclasses.fields(x)] for k, x in sections.items()
        },
        "presets": {"all": [*load_presets()]},
        "imports": {"sdc.study": [x for x in dir(sdc.study) if getattr(sdc.study, x)]},
    }


def test_no_public_name_has_gone():
    now = public_names()
    for name, parameters in PROMISED["calls"].items():  # their order counts too
        assert now["calls"][name][: len(parameters)] == parameters
    for kind, owners in PROMISED.items():
        for owner, names in owners.items():
            assert {*names} <= {*now[kind][owner]}, owner


@pytest.mark.parametrize("kind", ["settings", "presets", "imports"])
def test_a_new_name_joins_the_promised_ones(kind):
    for owner, names in public_names()[kind].items():
        assert {*names} <= {*PROMISED[kind][owner]}, "add it to tests/stored/names.json"


def unpack(version, folder):
    workspace = create_workspace(folder)
    shutil.unpack_archive(STORED / f"format-{version}.zip", workspace.root)
    return workspace


@pytest.mark.filterwarnings("ignore:.* is out of date")
@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_a_stored_workspace_opens_whole(version, tmp_path, page):
    workspace = unpack(version, tmp_path)
    experiments = load_params(workspace).experiments
    assert len(experiments) == 6
    report_here(tmp_path, *experiments.values())
    page.goto(workspace.report.as_uri())
    assert page.locator("#overview table").first.locator("tbody th").all_inner_texts() == [
        *experiments
    ]
    for name, experiment in experiments.items():
        stored = Results(workspace.results(name)).runs
        assert len(sdc.load(name, workspace=tmp_path).test.label) > 0
        columns = ["loss", "mass", "mass_chance", "n"]
        pd.testing.assert_frame_equal(
            score_here(tmp_path, experiment).runs[columns], stored[columns], atol=0.01
        )


def test_a_newer_format_asks_for_an_upgrade(tmp_path):
    manifest = unpack(1, tmp_path).shards("vqa") / "manifest.json"
    manifest.write_text(manifest.read_text().replace('"version": 1', '"version": 99'))
    with pytest.raises(InputError, match=r"manifest\.json: its format is version 99.*Upgrade"):
        sdc.load("vqa", workspace=tmp_path)


@pytest.mark.parametrize("name", ["pooling", "vqa", "capsules"])
def test_inspect_edits_a_stored_classifier(name, tmp_path):
    with open_runs(unpack(1, tmp_path), name) as (runs, _):
        bench = Workbench(runs)
        example = next(n for n in range(bench.examples) if bench.ask(0, n)["own"]["mass"])
        own = bench.ask(0, example)
        edited = bench.ask(0, example, "oracle")
    assert (
        len(own["picture"]["regions"])
        == len(own["view"]["evidence"])
        == len(own["own"]["attention"])
    )
    assert edited["now"]["mass"] > own["own"]["mass"]
    assert edited["now"]["shares"] != own["own"]["shares"]


def test_verdicts_of_0_2_0_are_shown_as_judged_by_older_rules(tmp_path):
    workspace = unpack(2, tmp_path)
    shutil.unpack_archive(STORED / "verdicts-0.2.0.zip", workspace.root)
    report_here(tmp_path, load_params(workspace).experiments["mosaic"])
    results, page = Results(workspace.results("mosaic")), workspace.report.read_text()
    assert all("older rules of 0.2.0" in x for x in (results.notice, page))
    assert "Its lead over" in page
    with pytest.warns(UserWarning, match="out of date"):
        assert "older rules of 0.2.0" in sdc.results("mosaic", workspace=tmp_path)._repr_html_()
    summary = read_audit(tmp_path / "audit")
    atlas = build_atlas([Audited("old", summary, ["the code has changed"])], Folder(""))
    assert "older rules of 0.2.0" in atlas["notices"][-1]
