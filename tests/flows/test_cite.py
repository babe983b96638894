"""`sdc cite`, its folder, and its stage."""

import json

import pandas as pd
import pytest
from typer.testing import CliRunner

import sdc
from cited_prompts import TEMPLATE, facts, saved_reader, without, write_lines
from sdc.flows.cli import app
from sdc.tasks.core.errors import InputError
from sdc.tasks.core.workspace import Stage
from sdc.tasks.params.load import load_params, prepare_params
from sdc.tasks.stages.pipeline import make_output
from sdc.tasks.stored.origin import Origins
from support import Notes, assert_dvc_is_content, command

ROWS = facts(12)
PARAMS = f"""\
sources: {{}}
experiments: {{}}
audits:
  bot: {{task: cite, model: inputs/reader, data: inputs/p.jsonl, template: "{TEMPLATE}", check: 0}}
compute: {{cpus: 1, gpu: false}}
"""


def cite(*words):
    words = ["cite", "reader", "--data", "prompts.jsonl", *words]
    return CliRunner().invoke(app, words, catch_exceptions=False).output


def test_the_command_fits_cites_checks_and_replaces_only_its_own_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    saved_reader(tmp_path / "reader")
    write_lines(tmp_path / "prompts.jsonl", [*without(ROWS, "answer"), {"question": "which pet"}])
    (tmp_path / "template.txt").write_bytes(f"\ufeff{TEMPLATE}\r\n".encode())
    assert "--heads cited/heads.json" in cite("--fit", "--template", "template.txt")
    said = cite("--heads", "cited/heads.json", "--template", TEMPLATE)
    for text in ("by fitted heads: 12 answers", "hold? Yes.", "line 13: it needs `sources`"):
        assert text in said
    first = pd.read_parquet("cited/citations.parquet").query("rank == 0")
    assert first[["id", "source"]].to_numpy().tolist() == [[x["id"], *x["evidence"]] for x in ROWS]
    assert pd.read_parquet("cited/statements.parquet")["text"].tolist() == [
        x["answer"] for x in ROWS
    ]
    summary = (tmp_path / "cited/summary.json").read_text()
    assert json.loads(summary)["maps"]["heads"]["verdicts"]["points"] == "yes"
    assert str(tmp_path) not in summary

    assert "Not tested" in cite("--method", "blocks", "--check", "0", "--template", TEMPLATE)
    [earlier] = (tmp_path / "cited/earlier").iterdir()
    assert pd.read_parquet(earlier / "citations.parquet").query("rank == 0").equals(first)
    (tmp_path / "cited/citations.parquet").write_text("mine")
    with pytest.raises(InputError, match=r"citations\.parquet: is not as a report of ours left it"):
        cite()
    with pytest.raises(InputError, match="is no file, and has no"):
        cite("--template", "lost.txt")


def test_the_stage_gives_the_same_citations_and_cites_only_new_prompts(
    workspace, page, monkeypatch
):
    monkeypatch.chdir(root := workspace.root)
    workspace.params.write_text(PARAMS)
    saved_reader(root / "inputs/reader")
    data = write_lines(root / "inputs/p.jsonl", without(ROWS[:5], "answer"))
    said = command(root, "sdc", "run")
    assert "slices: 10 done, 0 in the store" in said  # an answer and its citations for each
    assert "5 answers with 5 statements" in said
    assert_dvc_is_content(root)
    found = sdc.cite("inputs/reader", data=data, template=TEMPLATE, check=0)
    pd.testing.assert_frame_equal(sdc.results("bot")["citations"], found["citations"], atol=1e-4)
    page.goto(workspace.report.as_uri())
    page.get_by_role("link", name="The answers of bot").click()
    page.get_by_text("Support is not truth").wait_for()

    write_lines(data, without(ROWS[:6], "answer"))
    origins, stage, notes = (
        Origins(workspace, load_params(workspace)),
        Stage("audit", "bot"),
        Notes(),
    )
    assert origins.changes(stage) == ["its data has changed"]
    make_output(origins, Stage("report"), notes)
    assert "bot is out of date" in (root / "report/bot/index.html").read_text()
    make_output(origins, stage, notes, debug=True)
    assert "slices: 2 done, 10 in the store" in notes.notes


@pytest.mark.parametrize(
    ("override", "cause"),
    [
        ("data=inputs/lost.jsonl", "audits.bot.data: no such file"),
        ("heads=inputs/lost.json", "audits.bot.heads: no such file"),
        ("method=block", "audits.bot.method: .*Did you mean 'blocks'"),
        ("view=whole", "unknown key 'view'"),
    ],
)
def test_a_wrong_entry_is_named_before_anything_runs(workspace, override, cause):
    workspace.params.write_text(PARAMS)
    write_lines(workspace.root / "inputs/p.jsonl", ROWS)
    with pytest.raises(InputError, match=cause):
        prepare_params(workspace, overrides=[f"audits.bot.{override}"])
