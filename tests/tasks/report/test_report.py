import copy
import dataclasses
import json
import re
import shutil
import warnings
from base64 import b64decode
from collections import Counter
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest
from matplotlib.figure import Figure
from matplotlib.font_manager import findSystemFonts, get_font

from sdc.tasks.core.results import Results
from sdc.tasks.core.workspace import Workspace
from sdc.tasks.metrics.verdicts import Findings, Verdict
from sdc.tasks.params.presets import load_presets
from sdc.tasks.params.schema import parse_params
from sdc.tasks.report.export import Folder, as_csv, as_latex
from sdc.tasks.report.findings import differences
from sdc.tasks.report.look import add_legend, in_percent
from sdc.tasks.report.numbers import format_estimate
from sdc.tasks.report.parts import Panel, Table
from sdc.tasks.report.plots import forest
from sdc.tasks.report.study import headline
from sdc.tasks.report.tables import results_table
from sdc.tasks.report.verdicts import QUESTIONS, reasons
from sdc.tasks.studies.mosaic.figures import describe, published
from support import command, make_experiment, report_here, score_here, train_here, write_files

ODD_CLASSES = ["<script>$\\bad{$", "=1+1", "a_b%"]
POINTS = {"background_classes": 7, "segments": 9, "segment_shape": [2], "mean": [0], "std": [1]}
EXPERIMENTS = {
    "points": make_experiment("odd", {"segments": 2}, variants=["SM-0", "Oracle-1"], seeds=[0, 1]),
    "images": make_experiment("digits", {"segments": [5], "test_seen": 30}, {"examples": 0}),
    "diverged": make_experiment(data={"noise": [0.1, 0.2]}, lr=1e30),
}
NAMED = {name: replace(x, name=name) for name, x in EXPERIMENTS.items()}


def made_up(about=None, **variants):
    """Results with these (accuracy, FT) means, and intervals of ±2 points."""
    results = Results(Path())

    def entry(accuracy, ft):
        means = {"accuracy": accuracy, "ft": ft, "ft_chance": 1 / 9}
        test = {name: {"mean": x, "low": x - 0.02, "high": x + 0.02} for name, x in means.items()}
        return {"runs": {"ok": 2, "diverged": 1, "failed": 0}, "test": test, "validation": test}

    summary = {name.replace("_", "-"): entry(*pair) for name, pair in variants.items()}
    vars(results).update(summary=summary, cases={}, conclusions={})
    vars(results).update(about={"study": "mosaic", **(about or {})})
    return results


def about_preset(name, info):
    block = load_presets()[name].experiment
    experiment = parse_params({"sources": {}, "experiments": {"x": block}}).experiments["x"]
    return json.loads(json.dumps({**dataclasses.asdict(experiment), "info": POINTS | info}))


@pytest.fixture(scope="module")
def page_path(tmp_path_factory):
    workspace = Workspace(tmp_path_factory.mktemp("report"))
    means = {"foreground": {x: [n] for n, x in enumerate(ODD_CLASSES)}, "background": {"c": [4]}}
    odd = json.dumps({"version": 1, "name": "odd", "deviation": 0.5, **means})
    write_files(workspace.source("odd"), {"distribution.json": odd.encode()})
    for experiment in NAMED.values():
        train_here(workspace.root, experiment)
        score_here(workspace.root, experiment)
    report_here(workspace.root, *NAMED.values(), replace(NAMED["points"], name="never-run"))
    return workspace.report


def test_the_page_in_a_browser(page_path, page):
    page.goto(page_path.as_uri())
    titles = ["Overview", "points", "images", "diverged", "Glossary"]
    assert page.locator("h2").all_inner_texts() == titles
    points = page.locator("#experiment-points")
    assert all(name in points.inner_text() for name in ODD_CLASSES)
    assert page.locator("script:not([type])").count() == 1
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    assert {"FT by class", "Focus map", "Decision regions"} < {
        *points.locator("h3").all_inner_texts()
    }
    mean = Results(page_path.parent.parent / "results/points").mean("Oracle-1", "accuracy")
    rows = points.get_by_role("region", name="On the test set").locator("tbody tr")
    assert rows.locator("th").all_inner_texts() == [
        "SM-0",
        "Oracle-1 (supervised)",
        "Bayes rule (ceiling)",
    ]
    assert rows.nth(1).locator("td").nth(1).inner_text().startswith(f"{100 * mean:.1f} ")
    answer = points.locator(".finding").first
    assert answer.locator("p").inner_text() == "SM-0:"
    assert answer.locator("dt").all_inner_texts() == [*QUESTIONS.values()]
    overview = page.locator("#overview tbody tr").first.locator("td").all_inner_texts()
    assert overview[0] == "SM-0"
    assert [x.lower()[:-1] for x in answer.locator("b").all_inner_texts()] == overview[1:-1:2]
    assert "0 (+1 diverged)" in page.locator("#experiment-diverged").inner_text()

    images = page.locator("#experiment-images")
    assert "FT and accuracy against segments" in images.inner_text()
    images.get_by_text("Everything at segments=5").press("Enter")
    assert "The published way" in images.inner_text()
    page.set_viewport_size({"width": 375, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 375


def test_every_figure_and_table_has_its_files(page_path, page):
    page.goto(page_path.as_uri())
    links = page.locator("a.file").evaluate_all("all => all.map(x => [x.download, x.href])")
    suffixes = Counter(name.rpartition(".")[2] for name in dict(links))
    figures, tables = (page.locator(x).count() for x in ("figure.half, figure.wide", "table"))
    assert suffixes == {"svg": figures, "pdf": figures, "csv": tables, "tex": tables}
    starts = {"svg": b"<?xml", "pdf": b"%PDF", "csv": b"\xef\xbb\xbf", "tex": b"\\begin"}
    beside = {
        "-".join(file.relative_to(page_path.parent).parts): file
        for file in page_path.parent.rglob("*.*")
    }
    for name, url in links:
        assert b64decode(url.partition(",")[2]) == (content := beside[name].read_bytes())
        assert content.startswith(starts[name[-3:]])

    classes = pd.read_csv(page_path.parent / "points/classes.csv")["class"]
    assert classes.tolist()[:3] == [ODD_CLASSES[0], "'=1+1", "a_b%"]
    latex = (page_path.parent / "points/classes.tex").read_text().splitlines()
    assert latex[6].startswith(r"a\_b\% & $")
    assert latex[4].startswith(r"\ensuremath{<}script\ensuremath{>}\${\textbackslash}bad\{\$ & ")


def test_the_decision_regions_fill_their_figure(page_path, page):
    page.goto((page_path.parent / "points/decision-regions.svg").as_uri())
    plots = [x.bounding_box() for x in page.locator("image").all()]
    ends, legend = (x["x"] + x["width"] for x in plots), page.locator("#legend_1").bounding_box()
    assert 0 < legend["x"] - max(ends) < 20
    assert min(x["width"] for x in plots) > 150


def test_every_latex_table_compiles(page_path, tmp_path):
    if not shutil.which("pdflatex"):
        pytest.skip("pdflatex is not on PATH")
    names = ["naïve β", "“a|b” ~^#&", "*x", "Łódź ≥ 5 µm — 1×2…"]
    tables = [x.read_text() for x in page_path.parent.rglob("*.tex")]
    tables.append(as_latex(Table(["name", "PG+"], [[x, "-1.0 [-2.0, 0.5]"] for x in names])))
    start = r"\documentclass{article}\usepackage{booktabs}\begin{document}"
    (tmp_path / "all.tex").write_text("\n\n".join([start, *tables, r"\end{document}"]))
    log = command(tmp_path, "pdflatex", "-halt-on-error", "-no-shell-escape", "all.tex")
    assert len(tables) > 20
    assert "Output written on all.pdf" in log


def test_a_figure_fits_a_papers_columns_with_legible_type(page_path):
    for svg in (x.read_text() for x in page_path.parent.rglob("*.svg")):
        assert re.search(r'width="([\d.]+)pt"', svg)[1] in ("237.6", "496.8")  # 3.3 and 6.9 inches
        sizes = re.findall(r'translate\([^)]*\)[^"]* scale\(([\d.]+) -\1\)', svg)
        assert 100 * min(map(float, sizes)) >= 6.5


def test_a_figure_shows_a_name_in_another_script():
    if not any(
        get_font(x).get_char_index(ord("猫")) for x in findSystemFonts() if "Emoji" not in x
    ):
        pytest.skip("no installed font has Chinese")
    axes = (figure := Figure()).subplots()
    axes.set_yticks([0, 1], ["猫", "кошка"])
    axes.plot([0], label="犬")
    add_legend(figure)
    with warnings.catch_warnings(action="error"):  # Matplotlib warns of each glyph that it lacks
        files = Folder("").add_figure(Panel(title="Pets", caption="", figure=figure))
    assert files["PDF"].content.startswith(b"%PDF")


def test_a_table_as_numbers():
    rows = [["-a", "-1.5 ± 0.2", "–"], ["[b]", "2.0", "<0.001"], ["-1", "–", "3"]]
    table = Table(["class", "FT", "paper"], rows)
    lines = ["class,FT,FT ±,FT (paper)", "'-a,-1.5,0.2,", "[b],2.0,,<0.001", "-1,,,3"]
    assert as_csv(table).splitlines() == lines
    assert "\n-a & $-1.5 \\pm 0.2$ & {\\textendash} \\\\\n{[b]} & $2.0$ & " in as_latex(table)
    table = Table(
        ["map", "used", "size"], [["a", "yes", "1.0 ± 0.5"], ["b", "no", "9.0 [-2.0, 9.5]"]]
    )
    header = "map,used,used (size),used (size) ±,used (size) low,used (size) high"
    assert as_csv(table).splitlines() == [header, "a,yes,1.0,0.5,,", "b,no,9.0,,-2.0,9.5"]
    assert r"$9.0\;[-2.0, 9.5]$" in as_latex(table)


def test_a_section_is_drawn_again_only_if_its_results_change(page_path, tmp_path):
    workspace = Workspace(shutil.copytree(page_path.parent.parent, tmp_path / "copy"))
    [kept] = workspace.private.glob("report/points/*/section.html")
    kept.write_text("as drawn before")
    about = workspace.results("diverged") / "details/noise=0.1/details/experiment.json"
    about.write_text(about.read_text().replace("Gaussians", "other points"))
    (mine := workspace.drawings / "diverged/notes.txt").write_text("mine")
    report_here(workspace.root, NAMED["points"], NAMED["diverged"])
    assert (len([*mine.parent.glob("*/section.html")]), mine.read_text()) == (1, "mine")
    assert all(text in workspace.report.read_text() for text in ("as drawn before", "other points"))
    assert not (workspace.report.parent / "images").exists()


@pytest.mark.parametrize(
    ("verdicts", "sentence"),
    [
        (["higher", "higher"], "Against A, FT is significantly higher for B and C."),
        (
            [None, "lower"],
            "Against A, FT is significantly lower for C. No other difference is significant.",
        ),
        ([None, None], "Against A, no difference in FT is significant."),
    ],
)
def test_the_verdict_names_only_what_is_significant(verdicts, sentence):
    results = made_up({"baseline": "A"}, A=(1, 0.5), B=(1, 0.9), C=(1, 0.1))
    found = {name: {"ft": {"p": 0.5, "verdict": x}} for name, x in zip("BC", verdicts, strict=True)}
    vars(results).update(differences=found)
    assert differences(results) == sentence


def test_a_plot_of_differences_spans_at_least_a_point():
    trifle = {"mean": 1e-17, "low": -1e-17, "high": 3e-17}
    [axes] = forest(["a"], {"mass": [(trifle, False)]}, "points").axes
    assert axes.get_xlim() == pytest.approx((-1.1, 1.1))


def test_a_reason_names_the_maps_that_it_is_of():
    flat = dict.fromkeys(("points", "learned"), Verdict("no", reason="Flat."))
    blind = {"used": Verdict(None, reason="No head.")}
    judged = {"a": Findings(flat | blind), "b": Findings(blind)}
    assert reasons(judged) == ["a: Flat.", "No head."]


def test_the_headline_is_of_the_best_on_validation_and_then_of_the_widest_gap():
    assert headline(made_up(SM_0=(0.98, 0.725), SM_2=(0.998, 0.882))) == (
        "SM-2 is right on 99.8% of test examples, but its FT is 88.2% (chance is 11.1%). The gap "
        "is widest for SM-0, with 98.0% and 72.5%."
    )
    assert "examples, and its" in headline(made_up(SM_0=(0.99, 0.98)))


@pytest.mark.parametrize(
    ("metric", "mean", "margin", "text"),
    [
        ("ft", 0.5, 0.1, "50.0 ± 10.0"),
        ("ft", 0.589, 0.927, "58.9 [0.0, 100.0]"),  # as 0.1.0 stored it
        ("ft", 0.99951, 0.00048, "100.0 ± 0.0"),
        ("ft", 0.99946, 0.00153, "99.9 [99.8, 100.0]"),
        ("ft", 0.9985, 0.00151, "99.9 [99.7, 100.0]"),
        ("cider_d", 4.863, 1, "486.3 ± 100.0"),
        ("entropy", 0.5, 1, "0.50 [0.00, 1.50]"),
    ],
)
def test_no_interval_on_a_page_leaves_the_range(metric, mean, margin, text):
    estimate = {"mean": mean, "low": mean - margin, "high": mean + margin}
    assert format_estimate(metric, estimate) == text


def test_a_lopsided_interval_gives_its_ends():
    assert format_estimate("ft", {"mean": 0.9, "low": 0.7, "high": 0.95}) == "90.0 [70.0, 95.0]"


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
        ("train", "classifier_bias", False, False),
        ("data", "segments", 5, False),
        ("info", "deviation", 0.5, False),
    ]:
        changed = copy.deepcopy(about)
        changed[section][key] = value
        assert (published(made_up(changed)) is not None) == same, key


def test_a_sample_of_cifar_is_never_set_beside_the_paper():
    info = {"source": "CIFAR-10", "classes": ["airplane", "automobile", "bird"], "segments": 9}
    about = about_preset(
        "cifar-paper",
        {**info, "pools": {"test": "x"}, "images": {"test": 1}, "source_images": 60_000},
    )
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
