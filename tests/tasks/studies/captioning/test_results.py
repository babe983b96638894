import json

import numpy as np
import pandas as pd
import pytest
import torch
from playwright.sync_api import expect

import sdc
from coco_files import Coco, coco_experiment
from sdc.flows.new_workspace import create_workspace
from sdc.tasks.core.results import Results
from sdc.tasks.core.workspace import Workspace
from sdc.tasks.datasets.scenes import SHAPES
from sdc.tasks.datasets.sources.captioned_scenes import write_captioned_scenes
from sdc.tasks.params.load import load_params
from sdc.tasks.report.study import headline
from support import (
    code_blocks,
    command,
    inspecting,
    report_here,
    run_here,
    score_here,
    train_here,
    write_files,
)

PARAMS = """\
sources: {}
experiments:
  shapes:
    study: captioning
    data: {path: own, backbone: null, image_size: 24, stride: 4}
    train:
      variants: [SM, Sharp-closed, Uniform]
      plugins: plugins/sharp.py
      seeds: [0, 1]
      epochs: 6
      batch_size: 16
      lr: 0.02
      embedding_width: 16
      state_width: 32
      attention_width: 8
      stem_width: 16
      dropout: 0
    score: {examples: null}
"""


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    workspace = create_workspace(tmp_path_factory.mktemp("captions"))
    workspace.params.write_text(PARAMS)
    (workspace.root / "plugins/sharp.py").write_text(code_blocks("your-mechanism.md", "python")[0])
    (workspace.root / "own").mkdir()
    write_captioned_scenes(workspace.root / "own", {"train": 200, "val": 40})
    run_here(workspace)
    return workspace


@pytest.fixture(scope="module")
def results(trained):
    return Results(trained.results("shapes"))


def on_test(results):
    return results.runs.query("split == 'test'").set_index(["variant", "seed"])


def test_the_queries_are_the_nouns_of_the_generated_captions(trained, results):
    maps = pd.read_parquet(trained.results("shapes") / "attention.parquet")
    nouns = {
        (x.variant, x.seed, x.id, place, word)
        for x in results.detail("captions").itertuples()
        for place, word in enumerate(x.caption.split())
        if word in SHAPES
    }
    assert {*maps[["variant", "seed", "id", "query", "word"]].itertuples(False, None)} == nouns
    absent = maps.evidence.map(np.sum).eq(0).groupby([maps.variant, maps.seed]).mean()
    assert on_test(results).unmatched_rate.to_dict() == pytest.approx(absent.to_dict())
    assert (results.runs.reference_unmatched_rate == 0).all()


def test_sdc_score_agrees(trained, results):
    words = ["sdc", "score", "results/shapes/attention.parquet", "--by=variant", "--by=seed"]
    groups = json.loads(command(trained.root, *words, "--json"))["groups"]
    assert len(groups) == 6
    for group in groups:
        row = on_test(results).loc[tuple(group["by"].values())]
        names = ["n", "excluded", "ft", "mass", "cosine", "cosine_chance", "entropy"]
        assert [group[x] for x in names] == pytest.approx([row[x] for x in names], abs=1e-6)


def test_flat_attention_is_chance_and_beats_no_baseline_that_is_flat(results):
    runs = on_test(results)
    np.testing.assert_allclose(runs.flat_mass, runs.mass_chance, atol=1e-6)
    np.testing.assert_allclose(runs.random20_mass, runs.mass_chance, atol=1e-6)
    flat = runs.loc["Uniform"]
    np.testing.assert_allclose(
        flat[["mass", "other_mass", "top20_mass"]].T, [flat.ft] * 3, atol=1e-6
    )
    assert (flat.accuracy == flat.accuracy_uniform).all()
    assert results.summary["Uniform"]["verdicts"]["points"] == "no"


def test_a_loaded_model_gives_the_scores_on_the_references(trained, results):
    model, test = sdc.load("shapes", "Sharp-closed", 1, workspace=trained.root)
    output, row = model(test.inputs), on_test(results).loc["Sharp-closed", 1]
    nouns = test.evidence.any(-1)
    scores = sdc.score(output.attention[nouns], test.evidence[nouns])
    assert scores["mass"] == pytest.approx(row.reference_mass, abs=1e-6)
    right = output.prediction.argmax(-1) == test.label
    assert right[nouns].float().mean().item() == pytest.approx(row.accuracy)


def test_the_report_shows_each_word(trained, results, page):
    report_here(trained.root, *load_params(trained).experiments.values())
    page.goto(trained.report.as_uri())
    assert f"{results.mean(results.chosen, 'mass'):.1%} of its weight" in page.inner_text(
        ".finding"
    )
    page.get_by_role("combobox", name="Variant").last.select_option("Sharp-closed")
    strip = page.locator(".strip:visible").first
    captions = results.detail("captions").set_index(["variant", "seed", "id"]).caption
    words = captions["Sharp-closed", 0, 0].split()
    assert [text.split()[0] for text in strip.locator("li").all_inner_texts()] == words
    assert strip.locator("b").all_inner_texts() == [word for word in words if word in SHAPES]
    present = [x for x in strip.locator("small").all_inner_texts() if x != "absent"]
    assert strip.locator(".evidence").count() == len(present)
    page.set_viewport_size({"width": 375, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 375


def test_moving_a_words_attention_changes_the_caption(trained, page):
    model, test = sdc.load("shapes", workspace=trained.root)

    def captions(cell=None):
        override = torch.full((40, 21, 36), torch.nan)
        if cell is not None:
            override[:, 3] = torch.eye(36)[cell]
        words, _ = model.generate(model.encode(test.inputs), attention=override)
        return [" ".join(test.classes[x] for x in row if x > 1) for row in words.tolist()]

    own = captions()
    cell, example, edited = next(
        (cell, example, caption)
        for cell in range(36)
        for example, caption in enumerate(captions(cell))
        if caption != own[example]
    )
    assert edited.split()[:3] == own[example].split()[:3]
    with inspecting(trained.root, "shapes") as (_, url):
        page.goto(url)
        page.locator("#example").fill(str(example))
        page.locator("#example").blur()
        expect(page.locator(".queries button")).to_have_text(own[example].split())
        page.locator(".queries button").nth(3).click()
        page.locator(".segment").nth(cell).click()
        expect(page.locator(".answer")).to_contain_text(f"With your attention it says “{edited}”")
        page.get_by_role("button", name="Its own").click()
        expect(page.locator(".answer")).to_contain_text(f"own attention it says “{own[example]}”")


def test_without_a_word_to_score_there_is_no_number(tmp_path):
    coco = Coco()
    for caption, thing in zip(coco.captions["val"], coco.instances["val"], strict=True):
        caption["caption"], thing["category_id"] = "nice weather", 17  # training has no cat
    write_files(tmp_path / "own", coco.files())
    experiment = coco_experiment(seeds=[0, 1])
    train_here(tmp_path, experiment)
    results = score_here(tmp_path, experiment)
    test = results.runs.query("split == 'test'")
    assert test[["accuracy", "ft", "mass", "cosine"]].isna().all(axis=None)
    assert "No word could be scored" in headline(results)
    report_here(tmp_path, experiment)
    assert "No word could be scored" in Workspace(tmp_path).report.read_text()
