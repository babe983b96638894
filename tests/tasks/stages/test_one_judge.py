"""The same maps get the same figures, whether a study, an audit or a file hands them over."""

import json
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch
from torch.nn import functional

import sdc
from known_truth import CLASSES, OBJECT, Head, Wired, watermarked
from sdc.flows.score_file import score_files
from sdc.models.shared.contract import Output
from sdc.tasks.datasets.maps.examples import FileOptions
from sdc.tasks.metrics.judge import judge
from sdc.tasks.metrics.measures import score_queries
from sdc.tasks.metrics.salience import of_pictures
from sdc.tasks.scoring.rivals import ClassAnswers, Replies, RunRivals, Salience
from support import command

COUNT, GRID = 60, (8, 8)


@pytest.fixture(scope="module")
def given():
    """A head that likes the object, and is distracted by the noise."""
    model, rows = Wired([Head(OBJECT, 4, sharpness=2)]), watermarked(COUNT, noise=1)
    model.key.weight.data[0, CLASSES - 1] = 0.5
    pixels, masks = (torch.stack([x[n] for x in rows]) for n in (0, 1))
    cells = functional.avg_pool2d(pixels, 4).flatten(2)
    maps = (2 * cells[:, OBJECT] + cells[:, CLASSES - 1]).softmax(1).numpy()
    evidence = functional.avg_pool2d(masks.float(), 4).flatten(1).numpy()
    audited = sdc.audit(model, rows, maps="last")["maps"]["last"]
    pictures = pixels.permute(0, 2, 3, 1).numpy()
    return SimpleNamespace(maps=maps, evidence=evidence, pictures=pictures, audited=audited)


def assert_same(found, audited, rivals):
    assert found["verdicts"]["points"] == audited["verdicts"]["points"] == "yes"
    assert found["sizes"]["points"] == pytest.approx(audited["sizes"]["points"], abs=1e-4)
    for leads in ("leads", "leads_by_order"):
        for rival in ("chance", "place", "ceiling", *rivals):
            assert found[leads][rival] == pytest.approx(audited[leads][rival], abs=1e-4)


def test_a_study_hands_them_over(given):
    def ask(rows):
        attention = torch.tensor(rows["maps"])[:, None]
        output = Output(None, attention, torch.ones_like(attention, dtype=bool))
        logits = torch.eye(2).expand(len(attention), 2, 2)[:, :1]
        answers = ClassAnswers(lambda _: logits, logits.argmax(-1))
        return Replies(
            output, output, rows["evidence"][:, None], output.valid[..., 0].numpy(), answers
        )

    columns = {x: getattr(given, x) for x in ("maps", "evidence", "pictures")}
    shards = SimpleNamespace(
        size=lambda _: COUNT, tables={"test": [0]}, read_shard=lambda *_: columns
    )
    task = SimpleNamespace(grid=GRID, evaluation_batch_size=16)
    salience = Salience("", lambda rows, _: of_pictures(rows["pictures"], GRID))
    scores = RunRivals(lambda x: x, task, shards, salience, np.arange(COUNT), 0).score(ask)
    found = judge(scores.assign(**score_queries(given.maps, given.evidence)).reset_index())
    assert_same(found.as_json(), given.audited, ["salience"])


def test_arrays_hand_them_over(given):
    grids = (x.reshape(COUNT, *GRID) for x in (given.maps, given.evidence))
    assert_same(sdc.score(*grids, axes="n h w")["maps"]["map"], given.audited, [])
    rows = sdc.score(given.maps, given.evidence, verdicts=True)
    assert_same(rows["maps"]["map"], given.audited, [])


@pytest.fixture
def table(given, tmp_path):
    """Two variants, of which one is noise."""
    maps = {"good": given.maps, "noise": np.random.default_rng(0).random(given.maps.shape)}
    parts = [
        pd.DataFrame({"attention": [*x], "evidence": [*given.evidence], "id": range(COUNT)}).assign(
            variant=name, method=name
        )
        for name, x in maps.items()
    ]
    pd.concat(parts).to_parquet(tmp_path / "maps.parquet")
    return tmp_path / "maps.parquet"


@pytest.mark.parametrize("by", [[], ["variant"], ["method"]])
@pytest.mark.parametrize("with_report", [False, True])
def test_a_table_hands_them_over_and_variants_are_never_pooled(
    given, table, capsys, by, with_report
):
    report = table.parent / "out" if with_report else None
    score_files([table], None, FileOptions(), report, by, in_json=True)
    found = json.loads(capsys.readouterr().out)
    good, noise = found["maps"].values()
    assert_same(good, given.audited, [])
    assert (good["by"], noise["verdicts"]["points"]) == ({(*by, "variant")[0]: "good"}, "no")
    assert found["differences"][0]["verdict"] == "higher"
    assert (found["best"]["of"], found["best"]["size"]["mean"]) == (
        2,
        good["sizes"]["points"]["mean"],
    )
    assert found["best"]["size"]["low"] < good["sizes"]["points"]["low"]


def test_the_terminal_gives_a_tables_verdicts_without_a_report(table):
    output = " ".join(command(table.parent, "sdc", "score", table.name).split())
    assert "variant=good: Does it point at the evidence? Yes." in output
    assert "variant=noise: Does it point at the evidence? No." in output
    assert "Of the 2 maps that were judged, variant=good does best." in output


@pytest.mark.parametrize("suffix", [".jsonl", ".csv", ".npz"])
def test_every_format_has_variants_seeds_and_groups(table, capsys, suffix):
    rows = pd.read_parquet(table).assign(seed=np.arange(2 * COUNT) % 2)
    rows, file = rows.assign(group=rows["id"] // 4), table.with_suffix(suffix)
    rows.to_parquet(table)
    rows = rows.assign(**{x: rows[x].map(np.ndarray.tolist) for x in ("attention", "evidence")})
    if suffix == ".npz":
        np.savez(file, **{name: np.array(x.tolist()) for name, x in rows.items()})
    elif suffix == ".csv":
        rows.to_csv(file, index=False)
    else:
        rows.to_json(file, orient="records", lines=True)
    sizes = []
    for path in (table, file):
        score_files([path], None, FileOptions(), None, ["variant"], in_json=True)
        found = json.loads(capsys.readouterr().out)
        assert (len(found["maps"]), "one group" in found["notes"][0]) == (2, True)
        sizes.append(found["groups"][0]["sizes"]["points"])
    assert sizes[1] == pytest.approx(sizes[0], abs=1e-5)


def test_a_seed_of_the_whole_file_is_no_column(given, tmp_path, capsys):
    np.savez(tmp_path / "a.npz", attention=given.maps, evidence=given.evidence, seed=3, variant="A")
    score_files([tmp_path / "a.npz"], None, FileOptions(), None, [], in_json=True)
    assert_same(json.loads(capsys.readouterr().out)["maps"]["a"], given.audited, [])
