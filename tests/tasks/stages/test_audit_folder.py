"""An audit's folder: what it keeps, what it tells of the user, and what the inspector trusts."""

import errno
import json
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import transformers
from PIL import Image

import sdc
from sdc.tasks.core.errors import InputError
from sdc.tasks.core.files import dump_json
from sdc.tasks.inspect.audits import AuditBench
from sdc.tasks.stages import maps_report
from sdc.tasks.stages.maps_report import check_folder, put_in_place
from support import contents, edit
from text_models import saved
from vision_models import FAMILIES


def report(model, **others):
    files = {"summary.json": dump_json({"model": model}), "exports/a.csv": model.encode()}
    return files | {k: x.encode() for k, x in others.items()} | {"index.html": model.encode()}


def held(folder):
    return {name: (folder / name).read_bytes() for name in report("")}


def test_an_earlier_audit_is_kept_and_its_place_is_said(tmp_path, caplog):
    for model in ("lab/first", "lab/first", "second", "lab/first", "third"):
        put_in_place(tmp_path, report(model))
    kept = sorted((tmp_path / "earlier").iterdir())
    assert [x.name[11:] for x in kept] == ["first", "first-2", "second"]
    assert [*map(held, kept)] == [report(x) for x in ("lab/first", "lab/first", "second")]
    assert held(tmp_path) == report("third")
    assert caplog.messages[0] == f"The earlier audit is now in {kept[0]}."


@pytest.mark.parametrize("writes", range(8))
def test_a_full_disk_leaves_the_earlier_report_whole(tmp_path, monkeypatch, writes):
    put_in_place(tmp_path, report("first"))
    write, room = maps_report.write_whole, iter(range(writes))

    def write_while_there_is_room(path, content):
        if next(room, None) is None:
            raise OSError(errno.ENOSPC, "No space left on device")
        write(path, content)

    monkeypatch.setattr(maps_report, "write_whole", write_while_there_is_room)
    with pytest.raises(OSError, match="No space"):
        put_in_place(tmp_path, report("second"))
    monkeypatch.undo()
    assert held(tmp_path) == report("first")
    put_in_place(tmp_path, report("third"))
    assert held(tmp_path) == report("third")


def test_audits_that_end_at_once_leave_each_whole(tmp_path):
    models = [f"model{n}" for n in range(6)]
    with ThreadPoolExecutor(6) as threads:
        [*threads.map(lambda x: put_in_place(tmp_path, report(x)), models)]
    found = [held(x) for x in (tmp_path, *(tmp_path / "earlier").iterdir())]
    assert sorted(found, key=lambda x: x["index.html"]) == [*map(report, models)]
    assert len(check_folder(tmp_path)) == 3


@pytest.mark.parametrize("name", ["out", "out/exports", "out/earlier", "out/index.html/mine"])
def test_what_is_in_the_reports_way_is_named_before_the_work(tmp_path, name):
    (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / name).write_text("mine")
    with pytest.raises(InputError, match=r"needs a folder there|so it stays"):
        sdc.audit("no model is loaded", "shapes", out=tmp_path / "out")


@pytest.fixture(scope="module")
def audited(tmp_path_factory):
    """Its paths are typed in full, a file's name is in Latin-1, and one picture is damaged."""
    home = tmp_path_factory.mktemp("home")
    FAMILIES["ViT"]().save_pretrained(model := home / "clients/vit")
    transformers.ViTImageProcessor(size=32).save_pretrained(model)
    data, random = home / "clients/scans", np.random.default_rng(0)
    names = [os.fsdecode(b"caf\xe9"), *"abcde"]
    for folder in (data / "x", home / "clients/masks"):
        folder.mkdir(parents=True)
        for name in names:
            pixels = random.integers(256, size=(32, 32), dtype=np.uint8)
            pixels = pixels if folder.name == "x" else np.pad(pixels[:9, :9] > 9, (8, 15))
            Image.fromarray(pixels).save(folder / f"{name}.png")
    (data / "x/e.png").write_bytes(b"damaged")
    (home / "clients/groups.csv").write_text(
        "name,group\n" + "".join(f"{x},{x}\n" for x in ["caf\\xe9", *"abcde"])
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HOME", str(home))
        options = {
            "masks": "~/clients/masks",
            "groups": home / "clients/groups.csv",
            "maps": "last",
        }
        sdc.audit(model, f"{data}/", out="~/clients/scans/audit", **options)
    return home / "clients"


def test_nothing_that_is_shared_has_the_users_folders(audited):
    out = audited / "scans/audit"
    summary = json.loads((out / "summary.json").read_text())
    assert (summary["model"], summary["data"], summary["n"]) == ("vit", "scans", 5)
    assert any("The first: scans/x/e.png: damaged" in x for x in summary["notes"])
    assert "x/caf\\xe9.png" in {*pd.read_parquet(out / "scores.parquet")["name"]}
    for file in filter(Path.is_file, out.rglob("*")):
        text = (
            pd.read_parquet(file).to_csv().encode()
            if file.suffix == ".parquet"
            else file.read_bytes()
        )
        assert (b"clients" in text) == (file.name == ".sdc-private.json"), file
    assert "This page shows some of the examples" in (out / "index.html").read_text()


def test_the_inspector_opens_from_anywhere_and_passes_over_the_report_among_the_pictures(audited):
    bench = AuditBench(audited / "scans/audit")
    assert (bench.examples, bench.notice) == (5, "")
    assert "does not name" not in " ".join(bench.queries.examples.notes)


@pytest.mark.parametrize(
    ("name", "change", "cause"),
    [
        ("masks/a.png", lambda x: shutil.copy(x.with_stem("b"), x), "change in the evidence"),
        ("scans/x/a.png", lambda x: shutil.copy(x.with_stem("b"), x), "change in the examples"),
        (
            "vit/preprocessor_config.json",
            lambda x: edit(x, '"resample": 2', '"resample": 0'),
            "config",
        ),
        ("vit/config.json", lambda x: edit(x, '"gelu"', '"relu"'), "change in the config"),
    ],
)
def test_the_inspector_shows_nothing_but_what_was_audited(audited, name, change, cause):
    before = (file := audited / name).read_bytes()
    change(file)
    try:
        with pytest.raises(InputError, match=f"cannot show what was audited.*{cause}"):
            AuditBench(audited / "scans/audit")
    finally:
        file.write_bytes(before)


def test_an_audit_of_0_2_0_opens_and_says_what_it_cannot_check(audited, tmp_path):
    summary = json.loads((audited / "scans/audit/summary.json").read_text())
    del summary["digests"], summary["task"]
    summary |= {"model": str(audited / "vit"), "data": str(audited / "scans")}
    summary["options"] = {"masks": str(audited / "masks"), "maps": ["last"], "view": "whole"}
    (tmp_path / "summary.json").write_text(json.dumps(summary))
    assert "kept no record of its examples" in AuditBench(tmp_path).notice


def test_a_page_without_examples_quotes_none(tmp_path):
    rows = [{"id": f"secret{n}", "text": f"a secret b{n} c", "evidence": "c"} for n in range(4)]
    rows.append({"text": "a", "evidence": {"secret": 1}})
    model = saved("GPT-2", tmp_path / "model")
    sdc.audit(model, rows, maps="last", out=tmp_path / "out", show_examples=False)
    shared = contents(tmp_path, "out")
    assert [Path(k).name for k, x in shared.items() if b"secret" in x] in ([], ["scores.parquet"])
    assert "Left out 1 damaged example." in (tmp_path / "out/index.html").read_text()
    with pytest.raises(InputError, match="since the data came from Python"):
        AuditBench(tmp_path / "out")
