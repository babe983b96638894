"""results -> report/index.html, and a folder of figures and tables for each experiment."""

import hashlib
import shutil
import warnings
from collections.abc import Sequence
from pathlib import Path

import matplotlib

from ... import __version__
from ..files import whole_folder
from ..score.breakdown import OUTCOMES
from ..score.results import Results
from ..studies import STUDIES
from ..workspace import PACKAGE, Workspace
from .export import Folder
from .look import STYLE
from .pages import render
from .section import build_overview, build_section

SECTION = "section.html"


def report(workspace: Workspace, names: Sequence[str]) -> None:
    """Cover those of the named experiments that have results."""
    found = [x for name in names if (x := Results(workspace.results(name))).exists()]
    with whole_folder(workspace.report.parent) as folder:
        sections = {}
        for results in found:
            drawn = _draw_once(results, workspace.private / "report" / results.name)
            shutil.copytree(drawn / results.name, folder / results.name)
            sections[results.name] = (drawn / SECTION).read_text("utf-8")
        exports = Folder("")
        with matplotlib.rc_context(STYLE):
            overview = build_overview(found, exports) if len(found) > 1 else None
        for path, content in exports.files.items():
            (folder / path).write_bytes(content)
        page = render("report/page.html", overview=overview, sections=sections, version=__version__)
        (folder / workspace.report.name).write_text(page, "utf-8")


def _draw_once(results: Results, cache: Path) -> Path:
    """DVC reruns the whole report for any experiment's sake, and each takes seconds to draw."""
    drawn = cache / _digest(
        results.folder, PACKAGE / "tasks", STUDIES[results.about["study"]].folder
    )
    if not drawn.exists():
        shutil.rmtree(cache, ignore_errors=True)
        exports = Folder(f"{results.name}/")
        with matplotlib.rc_context(STYLE), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")  # the tables have such a name
            section = build_section(results, exports)
        html = render("report/section.html", section=section, outcomes=OUTCOMES)
        with whole_folder(drawn) as folder:
            for path, content in {**exports.files, SECTION: html.encode()}.items():
                (folder / path).parent.mkdir(parents=True, exist_ok=True)
                (folder / path).write_bytes(content)
    return drawn


def _digest(*folders: Path) -> str:
    digest = hashlib.sha256(matplotlib.__version__.encode())
    for path in (path for folder in folders for path in sorted(folder.rglob("*"))):
        if path.is_file() and path.parent.name != "__pycache__":
            with path.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()[:24]
