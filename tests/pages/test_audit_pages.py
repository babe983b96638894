"""An audit's report and inspector, and the atlas, on a desktop and on a phone."""

import shutil
from contextlib import ExitStack, chdir

import pandas as pd
import pytest
import transformers
from browsers import assert_legible
from playwright.sync_api import expect

from sdc.flows.new_workspace import create_workspace
from sdc.tasks.core.workspace import Stage
from sdc.tasks.params.load import load_params
from sdc.tasks.stages.pipeline import make_output
from sdc.tasks.stored.origin import Origins
from support import Notes, inspecting
from text_models import saved
from vision_models import FAMILIES

PARAMS = """\
sources: {}
experiments: {}
audits:
  pictures: {model: inputs/vit, data: shapes, examples: 8, maps: [best-head], curves: true}
  words: {model: inputs/llama, data: needle, lengths: [128], examples: 8, maps: [best-head]}
compute: {cpus: 1, gpu: false}
"""
KINDS = ("pictures", "words")


@pytest.fixture(scope="module")
def audits(tmp_path_factory):
    workspace = create_workspace(tmp_path_factory.mktemp("audits"))
    workspace.params.write_text(PARAMS)
    FAMILIES["ViT"]().save_pretrained(workspace.root / "inputs/vit")
    transformers.ViTImageProcessor(size=32).save_pretrained(workspace.root / "inputs/vit")
    saved("Llama", workspace.root / "inputs/llama")
    origins = Origins(workspace, load_params(workspace))
    with chdir(workspace.root):
        for stage in (*(Stage("audit", x) for x in KINDS), Stage("report")):
            make_output(origins, stage, Notes())
    return workspace


@pytest.fixture(scope="module")
def addresses(audits):
    with ExitStack() as servers:
        yield {x: servers.enter_context(inspecting(audits.root, x))[1] for x in KINDS}


@pytest.mark.parametrize("kind", KINDS)
def test_an_audit_opens_from_the_atlas_sent_alone(audits, kind, screen, barriers, tmp_path):
    screen.goto(shutil.copy(audits.report, tmp_path / "index.html").as_uri())
    assert barriers() == []
    screen.get_by_role("link", name=kind, exact=True).click()
    expect(screen.locator(".subject")).to_contain_text("on 8 examples")
    screen.evaluate("document.querySelectorAll('details').forEach(x => x.open = true)")
    assert barriers() == []
    screen.get_by_role("button", name="mass", exact=True).first.tap()
    expect(screen.locator(":popover-open")).to_contain_text("share of the attention")
    with screen.expect_download() as download:
        screen.get_by_role("link", name="Verdicts as CSV").click()
    exported = audits.report.parent / kind / "exports/verdicts.csv"
    assert download.value.path().read_bytes() == exported.read_bytes()


@pytest.mark.parametrize("kind", KINDS)
def test_two_heads_take_one_edit_from_the_keyboard(addresses, kind, screen, barriers):
    screen.goto(f"{addresses[kind]}#example=1&beside=2")
    expect(screen.locator(".answer")).to_have_count(2)
    segments = ".segments button, .text button"
    screen.locator(segments).first.focus()
    for key in ("ArrowRight", "ArrowRight", "Enter"):
        screen.keyboard.press(key)
    for _ in range(2):
        for pane in screen.locator(".pane").all():
            expect(pane.locator(segments).nth(2)).to_have_attribute("aria-pressed", "true")
        screen.reload()
        expect(screen.locator(".answer")).to_have_count(2)
    expect(screen.locator("main")).to_have_attribute("aria-busy", "false")
    assert_legible(screen)
    assert barriers() == []


def test_it_opens_on_the_largest_effect_and_an_edit_outlasts_a_change_of_head(
    audits, addresses, screen
):
    heads = pd.read_parquet(audits.results("pictures") / "heads.parquet")
    first, second = heads.loc[heads["effect_exact"].abs().nlargest(2).index].itertuples()
    screen.goto(f"{addresses['pictures']}#edit=on:2")
    expect(screen.locator(".pane h2")).to_contain_text(f"layer {first.layer}, head {first.head}")
    row = screen.locator("#effects tbody tr").nth(1)
    expect(row.locator("td").last).to_contain_text(f"{100 * second.effect_exact:z.1f}")
    row.get_by_role("button").click()
    expect(screen.locator(".pane h2")).to_contain_text(f"layer {second.layer}, head {second.head}")
    expect(screen.locator(".segment").nth(2)).to_have_attribute("aria-pressed", "true")
    screen.locator("#run").select_option("2")
    expect(screen.locator(".answer")).to_contain_text("With your attention")


def test_an_example_is_found_by_the_name_that_the_page_shows(audits, addresses, screen):
    row = pd.read_parquet(audits.results("pictures") / "scores.parquet").iloc[-1]
    screen.goto(addresses["pictures"])
    screen.get_by_label("its name").fill(row["name"])
    screen.keyboard.press("Enter")
    expect(screen.locator(".pane h2")).to_contain_text(f"example {row['id']}{row['name']}")
    for name, cause in (("", "8 examples have"), ("no such", "No example has")):
        reply = screen.request.post(f"{addresses['pictures']}find", data={"name": name})
        assert cause.lower() in reply.json()["detail"]


def test_the_next_wrong_answer_says_that_it_is_wrong(audits, addresses, screen):
    screen.goto(addresses["words"])
    screen.get_by_role("button", name="Next wrong answer").click()
    expect(screen.locator("#example")).not_to_have_value("0")
    expect(screen.locator(".answer")).to_contain_text("which is wrong")
    expect(screen.locator(".answer")).to_contain_text("The right answer, “")
