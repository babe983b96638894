"""The page of citations, and their view in a notebook, on a desktop and on a phone."""

import pytest
from playwright.sync_api import expect

import sdc
from cited_prompts import TEMPLATE, facts, reader

SCRIPT = "<script>alert(1)</script><img src=x>"
SOURCES = ["it is red .", f"it is Oslo . {SCRIPT}", "it is cat . " + "long" * 80]
PROMPT = {"question": "which colour", "sources": SOURCES, "answer": "red\n\npet cat\n\nit is"}


def cite(**options):
    module, tokenizer = reader()
    return sdc.cite(module, tokenizer=tokenizer, template=TEMPLATE, **options)


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cited")
    cite(data=[PROMPT | {"id": SCRIPT}, *facts(8), {"question": SCRIPT}], out=folder)
    return (folder / "index.html").as_uri()


def lit(card):
    shades = card.locator("li").evaluate_all("x => x.map(y => getComputedStyle(y).backgroundColor)")
    return [number for number, x in enumerate(shades) if not x.endswith(", 0)")]


def test_choosing_a_statement_lights_up_its_sources(screen, report, barriers):
    screen.goto(report)
    card = screen.locator("form").first
    assert lit(card) == [0]
    card.locator("label").nth(1).tap()
    assert lit(card) == [2]
    expect(card.locator(".of:visible")).to_contain_text("Source 2")
    screen.keyboard.press("ArrowLeft")
    assert lit(card) == [0]
    screen.keyboard.press("Tab")
    expect(card.get_by_role("list", name="Sources")).to_be_focused()
    assert card.locator("label.weak").all_inner_texts() == ["it is little support"]
    expect(card.locator("li").nth(1)).to_contain_text(SCRIPT)
    assert screen.locator("main script, main img").count() == 0
    for text in ("Support is not truth.", "The citations hold.", "Left out 1 record."):
        expect(screen.get_by_text(text)).to_be_visible()
    screen.get_by_text("The figures behind").click()
    expect(screen.get_by_role("row", name="most shared words")).to_be_visible()
    assert barriers() == []


def test_two_views_in_one_notebook_need_no_script_and_keep_apart(page, tmp_path):
    view = cite(**PROMPT)._repr_html_()
    assert "<script" not in view
    (file := tmp_path / "index.html").write_text(view * 2)
    page.goto(file.as_uri())
    first, second = page.locator("form").all()
    second.locator("label").nth(1).click()
    assert (lit(first), lit(second)) == ([0], [2])
