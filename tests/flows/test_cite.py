"""`sdc cite`, its folder, and its stage."""

import json

import pandas as pd
import pytest
from typer.testing import CliRunner

from cited_prompts import TEMPLATE, facts, saved_reader, without, write_lines
from sdc.flows.cli import app
from sdc.tasks.core.errors import InputError

ROWS = facts(12)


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
    for text in ("by fitted heads: 12 answer(s)", "hold? Yes.", "line 13: it needs `sources`"):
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
