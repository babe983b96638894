"""The report and `sdc inspect` as someone new would use them, on a desktop and on a phone."""

import re
import shutil
from contextlib import ExitStack
from itertools import combinations

import numpy as np
import pytest
from browsers import assert_legible
from playwright.sync_api import expect

import sdc
from sdc.tasks.core.results import Results
from sdc.tasks.inspect.server import changed_words
from sdc.tasks.report.gallery import MEANINGS
from sdc.tasks.studies import BUILT_IN
from support import inspecting


@pytest.fixture
def report(studies, screen, tmp_path):
    """Sent alone, without the files that were beside it."""
    screen.goto(shutil.copy(studies.report, tmp_path / "index.html").as_uri())
    return screen


@pytest.fixture(scope="module")
def address(studies):
    urls = {}
    with ExitStack() as servers:

        def of(study):
            if study not in urls:
                urls[study] = servers.enter_context(inspecting(studies.root, study))[1]
            return urls[study]

        yield of


def settled(page):
    expect(page.locator("main")).to_have_attribute("aria-busy", "false")
    return page.locator(".answer").all_inner_texts()


def ask(page, url, **question):
    with page.expect_response("**/ask") as reply:
        page.goto(f"{url}#{'&'.join(f'{k}={x}' for k, x in question.items())}")
    settled(page)
    return reply.value.json()


def test_every_gallery_filters_by_outcome_variant_and_seed(studies, report):
    for study in BUILT_IN:
        rows = Results(studies.results(study)).detail("gallery").query("seed == 1")
        variant, outcome = rows.iloc[0][["variant", "outcome"]]
        gallery = report.locator(f"#experiment-{study} .gallery").first
        gallery.get_by_label("Variant").select_option(variant)
        gallery.get_by_label("Seed").press("End")
        gallery.get_by_label("Outcome").select_option(outcome)
        wanted = rows.loc[(rows.variant == variant) & (rows.outcome == outcome)]
        captions = gallery.locator("figcaption").all_inner_texts()
        assert [x.rpartition(", seed ")[2] for x in captions] == [
            f"1, example {x}." for x in wanted.id
        ]
        assert {x.splitlines()[0] for x in captions} == {MEANINGS[outcome]}
        first, card = wanted.iloc[0], gallery.locator("figure").first
        if len(outcome) == 4 and study != "change":
            x, _, width, _ = first.regions.reshape(-1, 4)[first.attention.argmax()]
            assert x < float(card.locator(".top").first.get_attribute("x")) / 200 < x + width


def test_flat_attention_has_no_peak_and_the_question_is_text(report):
    gallery = report.locator("#experiment-vqa .gallery")
    gallery.get_by_label("Variant").select_option("GCN-fusion")
    captions = gallery.locator("figcaption").all_inner_texts()
    assert {x.splitlines()[0] for x in captions} == {MEANINGS["pt"], MEANINGS["pf"]}
    assert all(x.splitlines()[1].endswith("?") for x in captions)
    assert gallery.locator(".top").count() == 0


def test_the_page_sent_alone_has_no_dead_link(studies, report):
    targets = report.locator("a").evaluate_all("all => all.map(x => x.getAttribute('href'))")
    ids = report.locator("[id]").evaluate_all("all => all.map(x => '#' + x.id)")
    assert [x for x in targets if not x.startswith("data:") and x not in ids] == []
    with report.expect_download() as download:
        report.get_by_role("link", name="mosaic: verdicts as CSV").click()
    assert (
        download.value.path().read_bytes()
        == (studies.report.parent / "mosaic/verdicts.csv").read_bytes()
    )


def test_with_no_scripts_the_galleries_have_examples_and_no_link_is_dead(studies, report, browser):
    expect(report.get_by_text("Scripts are off")).to_have_count(0)
    assert "mosaic, captioning" in report.title()
    with browser.new_page(viewport=report.viewport_size, java_script_enabled=False) as page:
        page.goto(report.url)
        expect(page.get_by_text("Scripts are off")).to_be_in_viewport()
        for gallery in page.locator(".gallery").all():
            expect(gallery.locator("figure svg").first).to_be_visible()
        assert page.locator("a:not([href]):visible, button:not(.term):visible").count() == 0
        page.get_by_role("button", name="FT", exact=True).first.click()
        expect(page.locator(":popover-open")).to_contain_text("Focus true")


def test_the_text_fits_the_grid(report):
    text = report.locator("#experiment-captioning").inner_text()
    assert "here 1 of 9" in text
    assert "196" not in text.partition("Beside the baselines")[2].partition("CSV")[0].split()


@pytest.mark.parametrize(("study", "number"), [("vqa", 0), ("captioning", 1)])
def test_an_export_is_what_is_on_the_screen(report, study, number, tmp_path):
    gallery = report.locator(f"#experiment-{study} .gallery").nth(number)
    gallery.get_by_label("Seed").select_option("1")
    words = " ".join(gallery.locator(".line").all_inner_texts()).split()
    drawings = gallery.locator("svg").count()
    with report.expect_download() as download:
        gallery.get_by_role("button", name="Save these").click()
    download.value.save_as(file := tmp_path / "saved.svg")
    report.goto(file.as_uri())
    labels = report.locator("svg:root > text")
    assert "".join(labels.all_text_contents()).replace(" ", "") == "".join(words)
    assert report.locator("svg svg").count() == drawings
    boxes = labels.evaluate_all(
        "all => all.map(x => (({x, y, width, height}) => [x, y, width, height])(x.getBBox()))"
    )
    for one, other in combinations(np.array(boxes), 2):
        shared = np.minimum(one[:2] + one[2:], other[:2] + other[2:]) - np.maximum(
            one[:2], other[:2]
        )
        assert (shared < 2).any()
    report.go_back()


def test_a_table_fades_out_while_it_has_more_to_show(report):
    table = report.get_by_role("region", name="mosaic: verdicts")
    table.evaluate("x => x.style.width = '20rem'")
    expect(table).not_to_have_css("mask-image", "none")
    table.evaluate("x => x.scrollLeft = 1e4")
    expect(table).to_have_css("mask-image", "none")
    table.evaluate("x => x.style.width = '200rem'")
    expect(table).to_have_css("mask-image", "none")
    table.evaluate("x => x.style.width = ''")


def test_a_variants_name_stays_in_view(report):
    for name, cell in (("mosaic: verdicts", "th"), ("Every experiment", "td")):
        table = report.get_by_role("region", name=name)
        table.evaluate("x => { x.style.width = '20rem'; x.scrollLeft = 1e4 }")
        assert table.evaluate("x => x.scrollLeft") > 100
        variant, frame = table.locator(f"tbody {cell}").first.bounding_box(), table.bounding_box()
        assert variant["x"] == pytest.approx(frame["x"], abs=1)


@pytest.mark.parametrize(
    ("study", "term", "words"),
    [
        ("change", "PG+", "pairs of pictures"),
        ("mosaic", "FT", "Focus true"),
        ("mosaic", "mass", "share of the attention"),
    ],
)
def test_a_term_is_defined_where_it_is_met(report, study, term, words):
    report.locator(f"#experiment-{study}").get_by_role("button", name=term, exact=True).first.tap()
    expect(report.locator(":popover-open")).to_contain_text(words)
    expect(report.locator(":popover-open")).to_be_in_viewport()


def test_dark_mode_and_the_way_back_to_the_top(report):
    body = report.locator("body")
    expect(body).to_have_css("background-color", "rgb(255, 255, 255)")
    report.emulate_media(color_scheme="dark")
    expect(body).to_have_css("background-color", "rgb(20, 23, 30)")
    report.reload()
    report.get_by_role("button", name="Dark mode").click()
    expect(body).to_have_css("background-color", "rgb(255, 255, 255)")
    report.locator("#measures").scroll_into_view_if_needed()
    report.get_by_role("link", name="Back to the top").click()
    expect(report.locator("h1")).to_be_in_viewport()


def test_the_report_has_no_serious_barrier(report, barriers):
    report.evaluate(
        "document.querySelectorAll('#experiment-mosaic details').forEach(x => x.open = true)"
    )
    # The others are built of the same parts, and axe takes a minute over them all.
    report.evaluate(
        "names => names.forEach(x => document.getElementById(`experiment-${x}`).remove())",
        ["pooling", "capsules", "change", "vqa"],
    )
    assert barriers() == []


def test_a_reload_back_and_a_link_keep_the_model_example_and_edit(address, screen):
    screen.goto(address("mosaic"))
    screen.locator("#run").select_option(label="HA-1, seed 1")
    screen.get_by_role("button", name="Next", exact=True).click()
    own = settled(screen)
    screen.locator(".segment").nth(4).click()
    edited, link = settled(screen), screen.url
    assert edited != own
    screen.reload()
    assert settled(screen) == edited
    screen.go_back()
    expect(screen.locator(".answer")).to_have_text(own)
    screen.goto("about:blank")
    screen.goto(link)
    assert settled(screen) == edited
    expect(screen.locator(".pane h2")).to_have_text("HA-1, seed 1: example 1")
    expect(screen.locator(".segment").nth(4)).to_have_attribute("aria-pressed", "true")


def test_two_variants_side_by_side(address, screen, barriers):
    alone = [
        (ask(screen, address("mosaic"), run=x, edit="masked"), *settled(screen))[1] for x in (2, 0)
    ]
    screen.locator("#beside").select_option("2")  # the edit stays
    assert settled(screen) == alone[::-1]
    assert screen.title().startswith("SM-0, seed 0: example 0")
    assert barriers() == []


def test_two_models_can_be_read_and_tapped(address, screen):
    ask(screen, address("capsules"), beside=1)
    first, second = (x.bounding_box() for x in screen.locator(".drawing").all())
    assert (first["y"] == second["y"]) == (screen.viewport_size["width"] > 1000)
    assert_legible(screen)


def test_two_captioners_are_edited_at_one_word(address, screen):
    for example, (lead, other) in enumerate([(0, 1), (1, 0)]):
        ask(screen, address("captioning"), example=example, beside=1)
        lead, other = (screen.locator(".pane").nth(x) for x in (lead, other))
        own, spoken = (x.locator(".queries button").all_inner_texts() for x in (lead, other))
        assert {*own} & {*spoken}
        for is_shared, word in {x in spoken: x for x in own}.items():
            screen.get_by_role("button", name="Its own").click()
            settled(screen)
            lead.locator(".queries button").nth(own.index(word)).click()
            settled(screen)
            lead.locator(".segment").first.click()
            expect(lead.locator(".answer")).to_contain_text(re.compile(f"your.* for “{word}”"))
            said = f"your.* for “{word}”" if is_shared else f"no “{word}”, so it is not edited"
            expect(other.locator(".answer")).to_contain_text(re.compile(said))


def test_an_edited_caption_has_its_new_words_marked(address, screen):
    def rewrite(route):
        """So small a captioner may say the same whatever it looks at."""
        reply = route.fetch().json()
        own = reply["own"]["answer"].split()
        now = [own[0], "purple", "whale", *own[2:]]
        reply["now"]["answer"], reply["changed"] = " ".join(now), changed_words(own, now)
        route.fulfill(json=reply)

    own = ask(screen, address("captioning"), word=1)["own"]["answer"]
    screen.route("**/ask", rewrite)
    screen.locator(".segment").first.click()
    expect(screen.locator(".queries .changed")).to_have_text(["purple", "whale"])
    expect(screen.locator(".queries button")).to_have_count(len(own.split()) + 1)
    expect(screen.locator(".answer mark")).to_have_text(["purple", "whale"])
    expect(screen.locator(".before")).to_contain_text(own)


def test_a_wrong_caption_says_which_word_is_wrong(address, screen):
    ask(screen, address("captioning"))
    screen.get_by_role("button", name="Next wrong answer").click()
    expect(screen.locator("#example")).not_to_have_value("0")
    [answer] = settled(screen)
    word = re.search(r"The caption is wrong: the picture has no “(\w+)”", answer)[1]
    assert word in screen.locator(".queries button").all_inner_texts()
    assert word not in screen.locator(".references").inner_text().split()


def test_an_edit_hides_nothing_and_its_answer_stays_in_view(address, screen):
    screen.set_viewport_size(screen.viewport_size | {"height": 500})
    ask(screen, address("mosaic"))
    screen.locator(".segment").last.click()
    settled(screen)
    expect(screen.locator(".picture .edit")).to_have_attribute("fill", "none")
    expect(screen.locator(".picture g rect").last).to_have_attribute("opacity", "0.00")
    expect(screen.locator(".answer")).to_be_in_viewport(ratio=0.99)


def test_an_error_or_a_stopped_server_is_said(address, screen, browser):
    with browser.new_page(viewport=screen.viewport_size) as page:  # whose console may complain
        page.goto(f"{address('mosaic')}#run=99")
        assert settled(page) == ["There is no answer. The run must be from 0 to 3."]
        assert "undefined" not in page.locator("body").inner_text() + page.title()
        failures = {
            "could not answer": lambda route: route.fulfill(status=500, body="Internal Error"),
            "still running": lambda route: route.abort("connectionrefused"),
        }
        for run, (words, fail) in enumerate(failures.items()):
            page.route("**/ask", fail)
            page.locator("#run").select_option(str(run))
            expect(page.locator(".answer")).to_contain_text(words)
        page.unroute("**/ask")
        page.get_by_role("button", name="Try again").click()
        expect(page.locator(".answer")).to_contain_text("With its own attention")
        expect(page.locator("#problem")).to_be_empty()


def test_a_preset_clicked_at_once_edits_the_new_example(studies, address, screen):
    model, test = sdc.load("mosaic", "HA-1", 0, examples=2, workspace=studies.root)
    ask(screen, address("mosaic"))
    seen = screen.evaluate("""() => {
        document.getElementById("next").click();
        Object.assign(run, {value: 2}).dispatchEvent(new Event("change", {bubbles: true}));
        document.querySelector("[value=masked]").click();
        return document.querySelector(".pane").innerText;
    }""")
    assert "answers" not in seen
    settled(screen)
    left = model(test.inputs).attention[1, 0] * (1 - test.evidence[1, 0])
    expect(screen.locator(".segment")).to_have_text(
        [f"{x:.2f}" for x in (left / left.sum()).tolist()]
    )


def test_a_preset_keeps_the_sum_of_a_gated_map(address, screen):
    for preset in ("flat", "masked", "oracle"):
        reply = ask(screen, address("change"), edit=preset)
        own, now = (np.reshape(reply[x]["attention"], (2, -1)) for x in ("own", "now"))
        assert own.sum(-1).max() < 0.99
        np.testing.assert_allclose(now.sum(-1), own.sum(-1), rtol=1e-5)
        assert not np.allclose(now, own)


def test_evidence_the_models_map_and_an_edit_are_told_apart(address, screen):
    reply = ask(screen, address("change"), edit="on:0")
    marks = [screen.locator(f".picture .{x}").first for x in ("touched", "top", "edit")]
    assert (
        len(
            {
                marks[0].get_attribute("stroke"),
                marks[1].get_attribute("stroke"),
                marks[2].get_attribute("stroke"),
            }
        )
        == 3
    )
    assert reply["view"]["attention"] == pytest.approx(reply["own"]["attention"], abs=1e-4)
    assert any(0 < x < 0.5 for x in reply["view"]["evidence"])
    expect(screen.get_by_text("under half of it evidence")).to_be_visible()


def test_a_tap_hits_its_own_capsule_cell(address, screen):
    ask(screen, address("capsules"))
    cells = screen.locator(".segment")
    assert cells.count() == 144
    cells.nth(77).scroll_into_view_if_needed()
    box = cells.nth(77).bounding_box()
    assert box["width"] >= 24
    assert screen.locator(".segment b:visible").count() == 0
    screen.touchscreen.tap(box["x"] + 2, box["y"] + 2)
    expect(screen).to_have_url(f"{address('capsules')}#edit=on%3A77")
    settled(screen)


def test_a_map_is_one_tab_stop_with_arrow_keys_and_a_ring(address, screen):
    ask(screen, address("capsules"))
    screen.get_by_role("button", name="Flat").focus()
    for key in ("Tab", "ArrowRight", "ArrowDown", "ArrowDown", "ArrowLeft", "ArrowLeft", "ArrowUp"):
        screen.keyboard.press(key)
    cell = screen.locator(".segment").nth(11)  # from the start of row 2 to the end of row 1, and up
    expect(cell).to_be_focused()
    expect(cell).to_have_css("outline-width", "3px")
    assert screen.locator(".segment[tabindex='0']").count() == 1


def test_the_next_wrong_answer(studies, address, screen):
    model, test = sdc.load("mosaic", "SM-0", 0, workspace=studies.root)
    wrong = (model(test.inputs).prediction.argmax(-1) != test.label.flatten()).numpy()
    start = int(np.flatnonzero(~wrong[1:])[0])  # the one after it is right
    ask(screen, address("mosaic"), example=start)
    screen.get_by_role("button", name="Next wrong answer").click()
    expect(screen.locator("#example")).to_have_value(str(start + 1 + wrong[start + 1 :].argmax()))
    expect(screen.locator(".answer")).to_contain_text("which is wrong")


def test_a_question_is_text(studies, address, screen):
    reply = ask(screen, address("vqa"))
    row = Results(studies.results("vqa")).detail("gallery").query("id == 0").iloc[0]
    assert reply["question"] == row.text
    expect(screen.get_by_text(row.text, exact=True)).to_be_visible()


@pytest.mark.parametrize(
    ("study", "words"), [("captioning", "may differ"), ("change", "also the one that was scored")]
)
def test_a_caption_says_how_it_was_decoded(address, screen, study, words):
    ask(screen, address(study))
    expect(screen.locator(".decoding")).to_contain_text("greedy")
    expect(screen.locator(".decoding")).to_contain_text(words)
