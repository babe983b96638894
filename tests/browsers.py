import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import sync_playwright


@contextmanager
def chromium():
    """While it is open, its thread has an event loop, so `asyncio.run` cannot be used."""
    program = shutil.which("chromium") or pytest.skip("chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


def assert_legible(page):
    """No text in a pane is tiny or cramped, and every target can be hit with a finger."""
    sizes = "all => all.map(x => parseFloat(getComputedStyle(x).fontSize))"
    assert min(page.locator(".pane :visible").evaluate_all(sizes)) >= 12
    sides = "all => all.map(x => Math.min(x.offsetWidth, x.offsetHeight))"
    assert min(page.locator(".pane button:visible").evaluate_all(sides)) >= 24
    assert all(x.bounding_box()["width"] > 300 for x in page.locator(".pane").all())
