"""What must hold of the judge, of edits and of `sdc.score` in each study."""

import numpy as np
import pytest
import torch
from playwright.sync_api import expect
from torch.testing import assert_close

import sdc
from sdc.flows.new_workspace import create_workspace
from sdc.tasks.core.errors import InputError
from sdc.tasks.core.results import read_table
from sdc.tasks.metrics.measures import LOCALISATION
from sdc.tasks.metrics.outcomes import OUTCOMES
from sdc.tasks.params.load import load_params
from sdc.tasks.report.gallery import galleries
from sdc.tasks.stored.trained import StoredRun
from sdc.tasks.studies import BUILT_IN
from sdc.tasks.training.learner import Learner
from support import EVERY_STUDY, from_preset, inspecting, score_here, train_here


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    workspace = create_workspace(tmp_path_factory.mktemp("verdicts"))
    (workspace.root / "params.yaml").write_text(EVERY_STUDY)
    return workspace


@pytest.fixture(scope="module", params=BUILT_IN)
def trained(lab, request):
    experiment = load_params(lab).experiments[request.param]
    train_here(lab.root, experiment)
    return lab.root, experiment


def each_model(trained):
    root, experiment = trained
    for variant in experiment.train.variants:
        yield variant, *sdc.load(experiment.name, variant, workspace=root)


def logits(output):
    return getattr(output.prediction, "logits", output.prediction)


def test_a_model_at_its_starting_weights_has_not_learned(trained, monkeypatch):
    def at_its_start(stored, task, device):
        return Learner(stored.run, task, device).model.eval()

    monkeypatch.setattr(StoredRun, "open_model", at_its_start)
    monkeypatch.setattr("sdc.tasks.stages.measuring.MOST_HERE", 1)  # for the generator's sake
    results = score_here(*trained)
    for entry in results.summary.values():
        assert entry["verdicts"]["learned"] == "no"
        assert entry["leads"]["untrained"]["mean"] == pytest.approx(0, abs=1e-6)
    if results.name == "capsules":  # which is why chance is too low a bar
        assert results.summary["AA-Caps"]["leads"]["chance"]["low"] > 0


@torch.no_grad()
def test_its_own_map_changes_nothing_and_an_edit_is_what_it_applies(trained):
    for variant, model, test in each_model(trained):
        own = model(test.inputs)
        assert_close(logits(model(test.inputs, own.attention)), logits(own), atol=1e-4, rtol=1e-4)
        torch.manual_seed(0)
        lots = torch.rand(own.attention.shape).masked_fill(~own.valid, 0)
        asked = own.attention * (lots > lots.amax(-1, True) / 2) if model.only_blocks else lots
        asked = torch.where(asked.any(-1, True), asked, own.attention)
        edited = model(test.inputs, 50 * asked / asked.amax(-1, True).clamp(min=1e-30))
        expected = torch.nn.functional.normalize(asked, p=1, dim=-1)
        assert_close(edited.attention, expected, atol=2e-4, rtol=0)
        assert not torch.equal(logits(edited), logits(own)), variant


@torch.no_grad()
def test_the_notebook_gives_the_score_stages_figures(trained):
    results = score_here(*trained)
    runs = results.runs.query("split == 'test' and seed == 0").set_index("variant")
    prefix = "reference_" * (results.name == "captioning")
    for variant, model, test in each_model(trained):
        scores = sdc.score(model(test.inputs), test)
        stored = [runs.at[variant, prefix + name] for name in LOCALISATION]
        assert [scores[name] for name in LOCALISATION] == pytest.approx(stored, abs=1e-3)
        assert scores["accuracy"] == pytest.approx(runs.at[variant, "accuracy"])
        edits = runs.loc[variant, ["accuracy_oracle", "accuracy_uniform", "accuracy_masked"]]
        assert (edits.isna() == (variant == "Attention")).all()
        assert (variant in results.about["only_blocks"]) == (variant == "Attention")
        entry = results.summary[variant]
        for key in ("used", "faithful"):
            if entry["verdicts"][key] is None:  # after a few steps, captions ignore the pictures
                assert (results.name, "margin" in entry["reasons"][key]) == ("change", True)
            else:
                assert entry["edits"][key] == "block"
        if not model.only_blocks:
            told = sdc.score(model(test.inputs, attention=test.evidence), test)
            shares = test.evidence[test.evidence.any(-1)]
            best = (shares.square().sum(-1) / shares.sum(-1)).mean().item()
            assert told["mass"] == pytest.approx(best, abs=1e-3)
            if results.name in ("mosaic", "pooling", "capsules"):  # each example has evidence
                assert told["accuracy"] == pytest.approx(edits["accuracy_oracle"])


def judged_maps(results):
    maps = read_table(results.folder / "attention.parquet").sort_values("query")
    return {
        (name, str(seed), n): x for (name, seed, n), x in maps.groupby(["variant", "seed", "id"])
    }


def test_every_gallery_shows_the_judged_maps_and_names_their_outcomes_truly(trained):
    results = score_here(*trained)
    judged, (outcomes, *strips) = judged_maps(results), galleries(results, "")
    assert len(outcomes["data"]["cards"]) >= 3
    for card in outcomes["data"]["cards"]:
        [view], rows = card["views"], judged[card["variant"], card["seed"], card["id"]]
        maps = np.array([[*rows.attention], [*rows.evidence]]).swapaxes(0, 1)
        if results.name == "change":  # a card has both pictures
            maps = [np.hstack(maps)]
        shown = [view["attention"], view["evidence"]]
        assert any(np.allclose(x, shown, atol=6e-4, rtol=0) for x in maps)
        if results.name != "change" and card["outcome"] in OUTCOMES:
            own = min(maps, key=lambda x: abs(x - shown).max())
            assert own[1, view["peaks"]].any() == card["outcome"].startswith("ft")
        if results.name == "captioning":
            assert card["lines"][1].split("”")[0].removeprefix("At “") in {*rows.word}
    assert len(strips) == (results.name == "captioning")
    for card in (card for strip in strips for card in strip["data"]["cards"]):
        rows = judged[card["variant"], card["seed"], card["id"]]
        scored = [view for view in card["views"] if view["score"]]
        assert [view["word"] for view in scored] == [*rows.word]
        assert np.allclose([view["attention"] for view in scored], [*rows.attention], atol=1e-4)
    if results.has("examples"):  # these are drawn as a figure
        for row in results.detail("examples").itertuples():
            rows = judged[row.variant, str(row.seed), row.id]
            assert row.attention == pytest.approx(np.concatenate([*rows.attention]), abs=1e-5)


@pytest.mark.parametrize("trained", ["mosaic", "pooling", "capsules"], indirect=True)
@torch.no_grad()
def test_the_masked_accuracy_has_no_weight_on_any_segment_with_evidence(trained):
    runs = score_here(*trained).runs.query("split == 'test' and seed == 0").set_index("variant")
    for variant, model, test in each_model(trained):
        if not model.only_blocks:
            free = test.evidence == 0
            output = model(test.inputs, model(test.inputs).attention * free + ~free.any(-1, True))
            right = (output.prediction.argmax(-1) == test.label)[free.any(-1)[:, 0]]
            assert runs.at[variant, "accuracy_masked"] == pytest.approx(right.float().mean())


def test_the_constant_answer_is_the_best_one(trained):
    results = score_here(*trained)
    variant, model, test = next(each_model(trained))
    constant = results.mean(variant, "accuracy_constant")
    if results.name == "change":  # half of the pairs have none
        assert constant == 0.5
    elif results.name == "captioning":
        output, best = model(test.inputs), 0
        for word in range(3, output.prediction.shape[-1]):
            always = torch.zeros_like(output.prediction).index_fill(-1, torch.tensor(word), 1)
            best = max(best, sdc.score(output._replace(prediction=always), test)["accuracy"])
        assert constant == pytest.approx(best)
    else:
        assert constant == pytest.approx(np.bincount(test.label).max() / len(test.label))


def test_examples_that_share_a_picture_or_scene_are_one_group(trained):
    queries = score_here(*trained).detail("queries")
    shared = trained[1].name in ("mosaic", "change", "vqa", "guide")
    assert (queries["group"].nunique() < queries["id"].nunique()) == shared


@pytest.mark.parametrize("trained", ["vqa"], indirect=True)
def test_an_override_or_an_output_that_does_not_fit_is_refused(trained):
    _, model, test = next(each_model(trained))
    with pytest.raises(ValueError, match=r"attention: is \[2, 1, \d+\], not \[batch, queries"):
        model(test.inputs, test.evidence[:2])
    with pytest.raises(ValueError, match="finite and not negative"):
        model(test.inputs, -test.evidence)
    with pytest.raises(InputError, match=r"Give the output for all of `test\.inputs`"):
        sdc.score(model(test.inputs.take(torch.arange(2))), test)


@pytest.mark.parametrize("trained", ["pooling"], indirect=True)
def test_the_inspector_only_blocks_where_no_other_edit_is_honest(trained, page):
    with inspecting(trained[0], "pooling") as (_, address):
        page.goto(address)
        expect(page.locator("#how")).to_contain_text("Click segments to block them")
        expect(page.get_by_role("button", name="Flat")).to_be_hidden()
        page.get_by_role("button", name="Off the evidence").click()
        expect(page.locator(".answer")).to_contain_text(". 0.0% of the weight is on the evidence")
        page.locator(".segment").first.click()
        expect(page.locator(".segment").first).to_have_text("0.00")
        expect(page.locator("#problem")).to_be_empty()


def test_on_digits_softmax_has_every_yes_and_flat_attention_does_not_point(tmp_path):
    experiment = from_preset("digits", variants=["SM-0", "Uniform-0"])
    train_here(tmp_path, experiment)
    summary = score_here(tmp_path, experiment).summary
    assert summary["SM-0"]["verdicts"] == dict.fromkeys(
        ("points", "learned", "used", "faithful"), "yes"
    )
    assert summary["Uniform-0"]["verdicts"]["points"] == "no"
