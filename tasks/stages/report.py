"""results -> report/index.html, and a folder of figures and tables for each experiment."""

import hashlib
import shutil
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import matplotlib

from ..core.files import hash_file, whole_folder, write_whole
from ..core.old_formats import has_its_own_page
from ..core.results import Results, out_of_date, read_audit
from ..core.study import BrokenStudy
from ..core.version import __version__
from ..core.workspace import Stage
from ..report import citations
from ..report.atlas import Audited, build_atlas
from ..report.export import Folder
from ..report.look import STYLE
from ..report.pages import render
from ..report.section import build_overview, build_section
from ..stored.citation_files import holds_citations, load_citations
from ..stored.origin import ORIGIN, Origins
from ..stored.private_files import delete_files, our_files
from .maps_report import PAGE, audit_page

SECTION = "section.html"


def report(origins: Origins, folder: Path) -> None:
    """Cover the experiments and the audits that have results."""
    workspace, found, sections = origins.workspace, [], {}
    for name in (x for x in origins.params.names if Results(workspace.results(x)).exists()):
        try:
            results = origins.results(name)
            draw, code = partial(_draw_section, results), f"{results.study.package}.figures"
            drawn = _draw_once(origins, results.folder, results.notice, draw, code)
        except BrokenStudy as error:
            sections[name] = render("unavailable.html", name=name, cause=str(error))
            continue
        shutil.copytree(drawn / name, folder / name)
        sections[name] = (drawn / SECTION).read_text("utf-8")
        found.append(results)
    sections |= _draw_citations(origins, folder)
    exports, audits = Folder(""), [*_draw_audits(origins, folder)]
    with matplotlib.rc_context(STYLE):
        overview = build_overview(found, exports) if len(found) > 1 else None
        if audits:
            pages = {x.name: (folder / x.name / workspace.report.name).read_bytes() for x in audits}
            atlas = render("atlas.html", section=build_atlas(audits, exports), pages=pages)
            sections = {"the audits": atlas} | sections
    for path, content in exports.files.items():
        (folder / path).write_bytes(content)
    page = render("page.html", overview=overview, sections=sections, version=__version__)
    (folder / workspace.report.name).write_text(page, "utf-8")


def _draw_audits(origins: Origins, folder: Path) -> Iterator[Audited]:
    for name in origins.params.audits:
        if not ((results := origins.workspace.results(name)) / ORIGIN).exists():
            continue
        if holds_citations(results):
            continue
        shutil.copytree(results, folder / name, ignore=shutil.ignore_patterns("*.parquet", ORIGIN))
        if not has_its_own_page(results):
            drawn = _draw_once(origins, results, "", partial(_draw_audit, results))
            shutil.copytree(drawn / name, folder / name, dirs_exist_ok=True)
        yield Audited(name, read_audit(results), origins.changes(Stage("audit", name)))


def _draw_citations(origins: Origins, folder: Path) -> dict[str, str]:
    sections = {}
    for name in (x for x in origins.params.audits if holds_citations(origins.workspace.results(x))):
        changes = origins.changes(Stage("audit", name))
        notice = out_of_date(name, changes) if changes else ""
        found = load_citations(origins.workspace.results(name))
        page = citations.render_page(found, notice).encode()
        write_whole(folder / name / PAGE, page)
        sections[name] = citations.render_section(name, found, page, notice)
    return sections


def _draw_audit(results: Path) -> dict[str, bytes]:
    page = audit_page({x.name: x.read_bytes() for x in results.iterdir() if x.is_file()})
    return {f"{results.name}/{path}": content for path, content in page.items()}


def _draw_section(results: Results) -> dict[str, bytes]:
    exports = Folder(f"{results.name}/", out_of_date=bool(results.changes))
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the tables have such a name
        section = build_section(results, exports)
    return {**exports.files, SECTION: render(SECTION, section=section).encode()}


def _draw_once(
    origins: Origins, results: Path, notice: str, draw: Callable[[], dict[str, bytes]], *code: str
) -> Path:
    """DVC reruns the whole report for any one result's sake, and each takes seconds to draw."""
    fingerprint = origins.code.fingerprint(__name__, *code)
    digest = hashlib.sha256(f"{matplotlib.__version__} {fingerprint} {notice}".encode())
    for path in filter(Path.is_file, sorted(results.rglob("*"))):
        digest.update(hash_file(path))
    cache = origins.workspace.drawings / results.name
    drawn = cache / digest.hexdigest()[:24]
    if not (drawn / results.name).exists():
        delete_files(our_files(cache, "drawings"), cache)
        files = draw()
        with whole_folder(drawn) as folder:
            for path, content in files.items():
                (folder / path).parent.mkdir(parents=True, exist_ok=True)
                (folder / path).write_bytes(content)
    return drawn
