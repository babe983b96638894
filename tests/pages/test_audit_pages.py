"""An audit's report and inspector, and the atlas, on a desktop and on a phone."""

import shutil
from contextlib import ExitStack, chdir

import pytest
import transformers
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
        assert barriers() == []
        screen.reload()
        expect(screen.locator(".answer")).to_have_count(2)
