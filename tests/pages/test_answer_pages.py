"""The page of an audit or of a user's maps, read as someone new would read it."""

import io
from base64 import b64decode

import numpy as np
import pytest
import torch
from PIL import Image
from playwright.sync_api import expect

import sdc
from known_truth import CHEATING, HONEST, PATCH, Wired, watermarked
from sdc.flows.audit import run_audit
from sdc.tasks.datasets.evidence import evidence_from_mask
from sdc.tasks.datasets.maps.examples import Examples, Words
from sdc.tasks.datasets.maps.masks import EvidenceMask
from sdc.tasks.metrics.map_sets import judge_maps
from sdc.tasks.stages.maps_report import write_report

ANSWERS = {
    "honest": ("The model looks at the evidence, and no shortcut was found.", "--require"),
    "cheater": ("can answer without the evidence", "sdc run guide"),
    "untrained": ("Nothing shows that the model has learned this task.", "trained weights"),
    "centred": ("No shortcut was found, but this data can hardly tell", "--view corner"),
}
NAME = "a_rather_long_name_that_ends_in_what_tells_it_apart_{}.png"


def centred(rows):
    """Roll each picture until its object lies in the middle."""
    for picture, mask, label in rows:
        shift = (3 * PATCH - mask.nonzero()[0]).tolist()
        yield picture.roll(shift, (1, 2)), mask.roll(shift, (0, 1)), label


@pytest.fixture(scope="module")
def audits(tmp_path_factory):
    folder, rows = tmp_path_factory.mktemp("answers"), watermarked(64)
    torch.manual_seed(0)
    for layer in (untrained := Wired(HONEST)).children():
        layer.reset_parameters()
    cases = {
        "honest": (Wired(HONEST), rows),
        "cheater": (Wired(CHEATING), rows),
        "untrained": (untrained, rows),
        "centred": (Wired(HONEST), [*centred(rows)]),
    }
    for name, (model, data) in cases.items():
        sdc.audit(model, data, maps="last,rollout", out=folder / name)
    return folder


@pytest.fixture
def honest(audits, screen):
    screen.goto((audits / "honest/index.html").as_uri())
    return screen


@pytest.fixture(scope="module")
def scored(tmp_path_factory):
    """Wide pictures in folders, with a magenta mark that the map rests on."""
    folder, mask = tmp_path_factory.mktemp("scored"), np.zeros((60, 120), bool)
    mask[30:, 60:] = True
    for number in range(6):
        picture = np.random.default_rng(number).integers(60, 120, (60, 120, 3), np.uint8)
        picture[:30, :30] = 255, 0, 255
        (folder / "photos/cat").mkdir(parents=True, exist_ok=True)
        Image.fromarray(picture).save(folder / "photos/cat" / NAME.format(number))
    maps = {"cam": np.tile(np.eye(2, 4) * [1, 0, 0, 0] + 0.01, (6, 1, 1))}
    options = {"axes": "n h w", "images": folder / "photos", "report": folder / "out"}
    sdc.score(maps, np.tile(mask, (6, 1, 1)), **options)
    return (folder / "out/index.html").as_uri()


@pytest.mark.parametrize("name", ANSWERS)
def test_the_first_screen_tells_four_kinds_of_audit_apart(audits, screen, name):
    headline, step = ANSWERS[name]
    screen.goto((audits / name / "index.html").as_uri())
    expect(screen.locator("h1")).to_contain_text(headline)
    sentences = screen.locator("#answer li")
    expect(sentences).to_have_count(4)
    expect(sentences.last).to_contain_text(step)
    expect(sentences.last).to_be_in_viewport()
    card = (audits / name / "summary.md").read_text().replace("`", "")
    assert all(x in card for x in (headline, *sentences.all_inner_texts()))


def test_the_terminal_ends_on_the_pages_sentences(tmp_path, capsys):
    run_audit(Wired(HONEST), watermarked(16), tmp_path, False, (), maps="last")
    lines = (tmp_path / "summary.md").read_text().splitlines()
    sentences = [lines[2].strip("*"), *(x[2:] for x in lines if x[:2] == "- " and x[2] != "*")]
    assert len(sentences) == 5
    assert " ".join(capsys.readouterr().out.split()).endswith(" ".join(sentences))


def test_pictures_come_before_the_verdicts_and_the_rest_is_folded(honest, barriers):
    assert honest.locator("h2").all_inner_texts() == ["Examples", "Verdicts", "Details", "Glossary"]
    assert honest.locator("table:visible").count() == 1
    expect(honest.get_by_role("heading", name="Mass by head")).to_be_hidden()
    expect(honest.locator(".example").first).to_contain_text("Model's answer")
    honest.evaluate("document.querySelectorAll('details').forEach(x => x.open = true)")
    expect(honest.get_by_role("heading", name="Mass by head")).to_be_visible()
    assert barriers() == []


def test_every_verdict_shows_without_a_sideways_scroll(honest):
    cells = honest.locator(".verdicts td").evaluate_all(
        "all => all.map(x => [x.getBoundingClientRect().right, x.scrollWidth - x.clientWidth])"
    )
    assert len(cells) == 2 * 4
    assert all(right <= honest.viewport_size["width"] and not hidden for right, hidden in cells)


def test_the_glossary_has_this_pages_terms_and_a_map_is_defined_where_it_is_met(honest):
    terms = honest.locator("#measures dt").all_text_contents()
    assert {"last", "rollout", "whole view", "margin", "shortcut"} < {*terms}
    assert not any("BLEU" in x or "PG+" in x for x in terms)
    (first := honest.locator("#answer .term:has(code)").first).tap()
    meaning = honest.locator(".verdicts tr", has_text=first.inner_text()).locator("th small").first
    expect(honest.locator(":popover-open")).to_contain_text(meaning.inner_text())
    expect(honest.locator("#answer")).to_contain_text("In the whole view, the model sees")


def test_a_definition_in_a_header_is_reached_by_keyboard(honest):
    honest.get_by_role("button", name="points at it").focus()
    for key in ("Tab", "Enter"):
        honest.keyboard.press(key)
    expect(honest.locator(":popover-open")).to_contain_text("learned to.")


def test_dark_mode_outlasts_a_reload_and_each_page_has_its_title(honest):
    honest.get_by_role("button", name="Dark mode").click()
    honest.reload()
    expect(honest.locator("body")).to_have_css("background-color", "rgb(20, 23, 30)")
    assert honest.title().startswith("Wired on ")


def test_an_example_keeps_its_name_shape_and_colour_and_can_be_enlarged(scored, screen, barriers):
    screen.goto(scored)
    assert screen.title() == "Scores of cam · SDC Bench"
    card = screen.locator(".example").first
    number = card.locator(".about").inner_text().partition("(example ")[2][0]
    expect(card.locator(".name")).to_have_text(f"cat/{NAME.format(number)}")
    for picture in card.locator("img").all():
        box = picture.bounding_box()
        assert (box["width"] > 160, box["width"] / box["height"]) == (True, pytest.approx(2, 0.02))
        pixels = Image.open(io.BytesIO(b64decode(picture.get_attribute("src").partition(",")[2])))
        assert pixels.getpixel((40, 40)) == pytest.approx((255, 0, 255), abs=8)
    assert card.locator("img").count() == 2
    card.locator("img").last.tap()
    assert card.locator("img").last.bounding_box()["width"] > 1.9 * box["width"]
    assert barriers() == []


def test_a_long_text_can_be_read_whole(screen, tmp_path):
    pieces, marks = [f"w{n} " for n in range(600)], np.eye(4, 600, 300)[:, None]
    examples = Examples(
        names=[*"abcd"],
        maps={"m": lambda n: marks[n][None, None] + np.linspace(0, 0.01, 600)},
        evidence=lambda n: EvidenceMask(None, lambda grid: evidence_from_mask(marks[n], grid)),
        groups=np.arange(4),
        words=lambda _: Words(pieces, None),
    )
    write_report(tmp_path, examples, judge_maps(examples, lambda *_: None))
    screen.goto((tmp_path / "index.html").as_uri())
    card = screen.locator(".example").first
    assert len(card.locator(".words").inner_text().split()) < 100
    card.get_by_label("Show the whole text").check()
    assert card.locator(".words").inner_text().strip() == "".join(pieces).strip()
