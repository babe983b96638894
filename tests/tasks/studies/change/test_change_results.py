import io
import json

import numpy as np
import pytest
import torch
from PIL import Image
from playwright.sync_api import expect
from safetensors.torch import load

import sdc
from pair_files import change_experiment, own_files, own_pairs
from sdc.flows.new_workspace import create_workspace
from sdc.tasks.core.results import Results
from sdc.tasks.core.workspace import Workspace
from sdc.tasks.params.load import load_params
from sdc.tasks.report.study import headline
from sdc.tasks.studies.change.settings import SUPERVISED
from sdc.tasks.training.learner import Learner
from sdc.tasks.training.plan import plan_runs
from support import (
    CPU,
    command,
    inspecting,
    make_shards,
    open_shards,
    report_here,
    run_here,
    score_here,
    train_here,
    write_files,
)

PARAMS = """\
sources: {}
experiments:
  lamps:
    study: change
    data: {path: own, image_size: 16, stride: 8}
    train: {variants: [TAB, MHSA], epochs: 30, batch_size: 16, lr: 0.005, width: 16, warmup: 0.05}
    score: {}
"""


def lamps():
    """A lamp comes on in one of four cells, or nothing happens: quick to learn."""
    random, pairs, files = np.random.default_rng(0), [], {}
    for number in range(160):
        pictures = random.integers(60, size=(2, 16, 16, 3), dtype=np.uint8)
        pair = {"captions": "there is no change", "kinds": "none"}
        if number % 2:
            x, y = (8 * random.integers(2, size=2)).tolist()
            pictures[:, y : y + 8, x : x + 8] = np.reshape([140, 255], (2, 1, 1, 1))
            pair = {
                "captions": "a lamp appeared",
                "kinds": "add",
                "objects": "lamp",
                "boxes_after": [[x, y, 8, 8]],
            }
        for side, pixels in zip(("before", "after"), pictures, strict=True):
            Image.fromarray(pixels).save(stream := io.BytesIO(), "PNG")
            pair[side] = f"{side}/{number}.png"
            files[pair[side]] = stream.getvalue()
        pairs.append(pair)
    return files | {"pairs.json": json.dumps(pairs).encode()}


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    workspace = create_workspace(tmp_path_factory.mktemp("lamps"))
    workspace.params.write_text(PARAMS)
    write_files(workspace.root / "own", lamps())
    run_here(workspace)
    return workspace


def test_tab_finds_the_change_and_says_none_when_zeroed_unlike_the_baseline(trained):
    results = Results(trained.results("lamps"))
    names = (
        "accuracy",
        "object",
        "pg_plus",
        "found",
        "zeroed_same",
        "zeroed_no_change",
        "accuracy_oracle",
    )
    assert {x: results.mean("TAB", x) for x in names} == dict.fromkeys(names, 1)
    assert results.mean("TAB", "found_zeroed") == 0
    assert results.mean("MHSA", "found_zeroed") > 0.5
    assert (results.role("TAB"), results.role("MHSA")) == ("supervised", None)


def test_sdc_score_agrees(trained):
    words = ["sdc", "score", "results/lamps/attention.parquet", "--by=variant", "--json"]
    runs = Results(trained.results("lamps")).runs.query("split == 'test'").set_index("variant")
    groups = json.loads(command(trained.root, *words))["groups"]
    assert len(groups) == 2
    for group in groups:
        names, row = (
            ["n", "excluded", "ft", "mass", "cosine", "entropy"],
            runs.loc[group["by"]["variant"]],
        )
        assert [group[x] for x in names] == pytest.approx([row[x] for x in names], abs=1e-6)


def test_the_report(trained, page):
    report_here(trained.root, *load_params(trained).experiments.values())
    page.goto(trained.report.as_uri())
    expect(page.locator(".finding p").first).to_have_text("MHSA:")  # TAB saw the evidence
    tab = page.get_by_role("region", name="verdicts").locator("tbody tr").first
    assert tab.locator("td").all_inner_texts()[0] == "yes"
    zeroing = page.get_by_role("region", name="Zeroing the maps").locator("tbody tr").first
    assert [x.split()[0] for x in zeroing.locator("td").all_inner_texts()[1:3]] == ["100.0", "0.0"]
    titles = {"Pointing", "Zeroing the maps", "By changes", "By size", "Where it looks"}
    assert titles < {*page.locator("h3").all_inner_texts()}


def test_editing_the_maps_changes_the_caption(trained, page):
    evidence = sdc.load("lamps", workspace=trained.root).test.evidence.flatten(1)
    example = int(evidence.any(1).byte().argmax())
    with inspecting(trained.root, "lamps") as (_, url):
        page.goto(url)
        answer = page.locator(".answer")
        page.locator("#example").fill(str(example))
        page.locator("#example").blur()
        expect(answer).to_contain_text("its own attention it says “a lamp appeared”")
        page.get_by_role("button", name="Zero").click()
        expect(answer).to_contain_text("your attention it says “there is no change”")
        for patch in evidence[example].nonzero()[:, 0].tolist():
            page.locator(".segment").nth(patch).click()
        expect(answer).to_contain_text("your attention it says “a lamp appeared”. 100.0% of")
        page.get_by_role("button", name="Its own").click()
        expect(answer).to_contain_text("its own attention")


def test_without_boxes_or_kinds_nothing_is_supervised_and_those_scores_are_absent(tmp_path):
    pairs = [{key: x[key] for key in ("before", "after", "captions")} for x in own_pairs()]
    write_files(tmp_path / "own", own_files(pairs))
    experiment = change_experiment(variants=[*SUPERVISED, "TAB-unsupervised"], epochs=2)
    assert {x.status for x in train_here(tmp_path, experiment)} == {"ok"}
    results = score_here(tmp_path, experiment)
    assert results.runs[["accuracy", "ft", "mass", "pg_plus", "pg_no_change"]].isna().all(axis=None)
    assert results.scored_variants == [*(f"{x}-unsupervised" for x in SUPERVISED[:5]), "MHSA"]
    assert not any(map(results.role, results.scored_variants))
    losses = results.runs.query("split == 'test'").set_index("variant").loss
    assert losses.nunique() == len(losses) == 6
    assert "localisation is not scored" in headline(results)
    report_here(tmp_path, experiment)
    assert "Pointing" not in Workspace(tmp_path).report.read_text()


def test_the_supervised_baseline_differs_from_the_plain_one_by_the_attention_loss(tmp_path):
    write_files(tmp_path / "own", own_files(own_pairs()))
    masses = {}
    for weight in (0, 1):
        settings = {"epochs": 15, "lr": 0.01, "adaptation": 0, "attention_weight": weight}
        experiment = change_experiment(variants=["MHSA", "MHSA-supervised"], **settings)
        train_here(tmp_path, experiment)
        results = score_here(tmp_path, experiment)
        masses[weight] = results.runs.query("split == 'train'").set_index("variant").mass
    assert [*map(results.role, ("MHSA", "MHSA-supervised"))] == [None, "supervised"]
    assert masses[0]["MHSA-supervised"] == pytest.approx(masses[0]["MHSA"])
    assert masses[1]["MHSA-supervised"] > masses[1]["MHSA"] + 0.1


def test_a_backbone_takes_over_from_its_features_and_is_fine_tuned(tmp_path):
    write_files(tmp_path / "own", own_files(own_pairs()))
    data = {"backbone": "test_resnet", "weights": "random", "image_size": 32, "fine_tune": True}
    train_here(tmp_path, experiment := change_experiment(data, epochs=4, adaptation=0.25))
    [shards], [run] = open_shards(tmp_path, experiment), plan_runs(experiment, "shards")
    start = Learner(run, task := run.open_task(shards, CPU), CPU).model
    batch = task.collate("test", shards.columns("test"))
    frozen = task.loss(start, batch, phase=1)
    frozen.sum().backward()
    assert all(x.grad is None for x in start.backbone.parameters())
    torch.testing.assert_close(task.loss(start, batch, phase=2), frozen, atol=0.01, rtol=0)
    [weights] = (load(x.read_bytes()) for x in tmp_path.glob("runs/x/*/weights.safetensors"))
    key = "backbone.backbone.network.conv1.0.weight"
    assert 0 < (weights[key] - start.state_dict()[key]).abs().max() < 5e-4  # the lower rate
    assert score_here(tmp_path, experiment).runs.accuracy.notna().all()


def test_a_mirrored_pair_keeps_its_evidence_on_the_change(tmp_path):
    write_files(tmp_path / "own", lamps())
    shards = make_shards(tmp_path, experiment := change_experiment(flip=True))
    task = plan_runs(experiment, "shards")[0].open_task(shards, CPU)
    rows, places = shards.columns("test"), set()
    for seed in range(8):
        batch = task.collate("train", rows, np.random.default_rng(seed))
        changed = batch.evidence.maps[:, 1].any(-1)
        light = batch.inputs.pictures[changed, 1].reshape(-1, 2, 8, 2, 8, 3).mean((2, 4, 5))
        found = batch.evidence.maps[changed, 1].argmax(1)
        assert light.flatten(1).argmax(1).equal(found)
        places.add(str(found))
    assert len(places) == 2
