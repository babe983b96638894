import os
from pathlib import Path

import pytest
from browsers import chromium

from sdc.flows.new_workspace import create_workspace
from sdc.tasks.params.load import load_params
from support import EVERY_STUDY, report_here, run_here

WIDTHS = {"desktop": 1280, "phone": 375}


@pytest.fixture(scope="session")
def studies(tmp_path_factory):
    """Each study in small, with two seeds, and their report."""
    workspace = create_workspace(tmp_path_factory.mktemp("pages"))
    params = EVERY_STUDY.replace("seeds: [0, 1], ", "").replace(
        "], epochs", "], seeds: [0, 1], epochs"
    )
    params = params.replace("TAB-heads, ", "").replace("[GCN-aligned]", "[GCN-aligned, GCN-fusion]")
    workspace.params.write_text(
        params.replace("CapsNet, AA-Caps", "AA-Caps").replace("canvas: 36", "canvas: 40")
    )
    run_here(workspace)
    report_here(workspace.root, *load_params(workspace).experiments.values())
    return workspace


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture(params=WIDTHS)
def screen(page, request):
    page.set_viewport_size({"width": WIDTHS[request.param], "height": 800})
    yield page
    assert page.evaluate("document.documentElement.scrollWidth") <= WIDTHS[request.param]


@pytest.fixture
def barriers(screen):
    """What axe-core finds that is serious, in either theme."""
    script = Path(os.environ.get("SDC_TEST_AXE", ""))
    if not script.is_file():
        pytest.skip("set SDC_TEST_AXE to axe-core's axe.min.js")

    def find():
        screen.evaluate(script.read_text())
        found = []
        for scheme in ("light", "dark"):
            screen.emulate_media(color_scheme=scheme)
            faults = screen.evaluate(
                "axe.run({resultTypes: ['violations']}).then(x => x.violations)"
            )
            grave = (x for x in faults if x["impact"] in ("serious", "critical"))
            found += [(scheme, x["id"], x["nodes"][0]["html"][:200]) for x in grave]
        return found

    return find
