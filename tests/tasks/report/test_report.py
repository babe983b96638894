import copy
import dataclasses
import json
import shutil

import pytest
from matplotlib.figure import Figure
from playwright.sync_api import sync_playwright

from sdc.tasks.compute import ComputeSettings
from sdc.tasks.params.presets import load_presets
from sdc.tasks.params.schema import parse_params
from sdc.tasks.report.findings import headline
from sdc.tasks.report.plots import in_percent
from sdc.tasks.report.stage import report
from sdc.tasks.report.tables import results_table
from sdc.tasks.score.results import Results
from sdc.tasks.score.stage import score
from sdc.tasks.studies.mosaic.figures import describe, published
from sdc.tasks.workspace import Workspace
from support import Notes, make_experiment, train_here, write_files

ODD_CLASS = "<script>$\\bad{$"


def made_up(about=None, **variants):
    """Results with these (accuracy, FT) means, and intervals of ±2 points."""
    results = Results(None)

    def entry(accuracy, ft):
        means = {"accuracy": accuracy, "ft": ft, "ft_chance": 1 / 9}
        test = {name: {"mean": x, "low": x - 0.02, "high": x + 0.02} for name, x in means.items()}
        return {"runs": {"ok": 2, "diverged": 1, "failed": 0}, "test": test}

    summary = {name.replace("_", "-"): entry(*pair) for name, pair in variants.items()}
    vars(results).update(summary=summary, about=about)
    return results


def about_preset(name, info):
    block = load_presets()[name].experiment
    experiment = parse_params({"sources": {}, "experiments": {"x": block}}).experiments["x"]
    return json.loads(json.dumps({**dataclasses.asdict(experiment), "info": info}))


@pytest.fixture(scope="module")
def page_path(tmp_path_factory):
    workspace = Workspace(tmp_path_factory.mktemp("report"))
    means = {"foreground": {ODD_CLASS: [0], "b": [1]}, "background": {"c": [2]}}
    odd = json.dumps({"version": 1, "name": "odd", "deviation": 0.5, **means})
    write_files(workspace.source("odd"), {"distribution.json": odd.encode()})
    experiments = {
        "points": make_experiment("odd", {"segments": 2}, variants=["SM-0", "HA-1"], seeds=[0, 1]),
        "images": make_experiment("digits", {"segments": 5, "test_seen": 30}, epochs=1),
        "bare": make_experiment(score={"examples": 0}),
        "diverged": make_experiment(lr=1e30),
    }
    for name, experiment in experiments.items():
        experiment = dataclasses.replace(experiment, name=name)
        train_here(workspace.root, experiment)
        score(workspace, experiment, ComputeSettings(gpu=False), Notes())
    report(workspace, [*experiments, "never-run"])
    return workspace.report


def test_the_page_in_a_browser(page_path):
    chromium = shutil.which("chromium") or pytest.skip("chromium is not on PATH")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page()
        requests, complaints = [], []
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda message: complaints.append(message.text))
        page.goto(page_path.as_uri())

        titles = page.locator("h2").all_inner_texts()
        assert titles == ["points", "images", "bare", "diverged", "The measures"]
        points = page.locator("#experiment-points")
        assert ODD_CLASS in points.inner_text()
        assert page.locator("script").count() == 0
        assert points.locator("img").count() == 6
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
        mean = Results(page_path.parent.parent / "results/points").mean("HA-1", "accuracy")
        row = points.locator("table").first.locator("tbody tr").nth(1)
        assert row.locator("td").nth(1).inner_text().startswith(f"{100 * mean:.1f} ± ")
        assert "The published way" in page.locator("#experiment-images").inner_text()
        assert "0 (+1 diverged)" in page.locator("#experiment-diverged").inner_text()

        page.set_viewport_size({"width": 375, "height": 700})
        assert page.evaluate("document.documentElement.scrollWidth") <= 375
        assert [url for url in requests if not url.startswith("data:")] == [page_path.as_uri()]
        assert complaints == []


def test_the_same_results_give_the_same_page(page_path):
    workspace, pages = Workspace(page_path.parent.parent / "again"), []
    shutil.copytree(page_path.parent.parent / "results", workspace.root / "results")
    for _ in range(2):
        report(workspace, ["bare"])
        pages.append(workspace.report.read_bytes())
    assert pages[0] == pages[1]


def test_the_headline_leads_with_the_widest_gap():
    assert headline(made_up(SM_0=(0.98, 0.725), SM_2=(0.998, 0.882))) == (
        "SM-0 is right on 98.0% of test examples, but its attention peaks on the evidence in 72.5% "
        "(chance is 11.1%). Across the 2 variants, accuracy runs from 98.0% to 99.8%, and FT from "
        "72.5% to 88.2%."
    )
    assert "examples, and its" in headline(made_up(SM_0=(0.99, 0.98)))


def test_the_headline_gives_no_range_between_figures_that_print_alike():
    assert headline(made_up(SM_0=(0.7201, 0.643), SM_2=(0.7203, 0.626))).endswith(
        "accuracy runs level at 72.0%, and FT from 62.6% to 64.3%."
    )


def test_published_figures_stand_only_beside_the_same_protocol():
    info = {"source": "Gaussians", "classes": ["fg1", "fg2", "fg3"], "deviation": 0.1}
    about = about_preset("gaussians-paper", info)
    results = made_up(about, SM_0=(0.98, 0.725), SM_1=(0.9, 0.8))
    assert results_table(results, "test", ["accuracy", "ft_chance"], published(results)) == (
        ["variant", "seeds", "accuracy", "paper", "chance"],
        [
            ["SM-0", "2 (+1 diverged)", "98.0 ± 2.0", "98.9", "11.1"],
            ["SM-1", "2 (+1 diverged)", "90.0 ± 2.0", "–", "11.1"],
        ],
    )
    for section, key, value, same in [
        ("train", "seeds", [7], True),
        ("train", "lr", [0.0005, 0.001, 0.003], True),
        ("train", "lr", [0.01], False),
        ("train", "epochs", 100, False),
        ("train", "focus_bias", True, False),
        ("train", "classifier_bias", True, True),
        ("data", "segments", 5, False),
        ("info", "deviation", 0.5, False),
    ]:
        changed = copy.deepcopy(about)
        changed[section][key] = value
        assert (published(made_up(changed)) is not None) == same, key


def test_a_sample_of_cifar_is_never_set_beside_the_paper():
    info = {"source": "CIFAR-10", "classes": ["airplane", "automobile", "bird"], "segments": 9}
    about = about_preset("cifar-paper", {**info, "images": {"test": 1}, "source_images": 60_000})
    about["examples"] = {"train": 1, "test": 1}
    assert published(made_up(about)).split == "test_seen"
    assert "not comparable" not in describe(made_up(about))[0]
    about["info"]["source_images"] = 10_000
    assert published(made_up(about)) is None
    assert "not comparable" in describe(made_up(about))[0]


@pytest.mark.parametrize("limits", [(0, 1), (-0.05, 1.05), (0.974, 0.995), (0.9991, 0.9999)])
def test_a_tick_says_where_it_is(limits):
    axes = Figure().subplots()
    axes.set_ylim(limits)
    in_percent(axes, "y")
    labels = [label.get_text().removesuffix("%") for label in axes.get_yticklabels()]
    assert [float(text) / 100 for text in labels] == pytest.approx(axes.get_yticks())
    assert max(map(len, labels)) <= len("99.99")
