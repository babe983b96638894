"""results -> report/index.html, and a folder of figures and tables for each experiment."""

import hashlib
import shutil
import warnings
from collections.abc import Iterator
from pathlib import Path

import matplotlib

from ..core.files import hash_file, read_json, whole_folder
from ..core.results import SUMMARY, Results
from ..core.study import BrokenStudy
from ..core.version import __version__
from ..core.workspace import Stage
from ..report.atlas import Audited, build_atlas
from ..report.export import Folder
from ..report.look import STYLE
from ..report.pages import render
from ..report.section import build_overview, build_section
from ..stored.origin import ORIGIN, Origins
from ..stored.private_files import delete_files, our_files

SECTION = "section.html"


def report(origins: Origins, folder: Path) -> None:
    """Cover the experiments and the audits that have results."""
    workspace, found, sections = origins.workspace, [], {}
    for name in (x for x in origins.params.names if Results(workspace.results(x)).exists()):
        try:
            results = origins.results(name)
            drawn = _draw_once(results, origins)
        except BrokenStudy as error:
            sections[name] = render("unavailable.html", name=name, cause=str(error))
            continue
        shutil.copytree(drawn / name, folder / name)
        sections[name] = (drawn / SECTION).read_text("utf-8")
        found.append(results)
    exports, audits = Folder(""), [*_copy_audits(origins, folder)]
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


def _copy_audits(origins: Origins, folder: Path) -> Iterator[Audited]:
    for name in origins.params.audits:
        if ((results := origins.workspace.results(name)) / ORIGIN).exists():
            shutil.copytree(
                results, folder / name, ignore=shutil.ignore_patterns("*.parquet", ORIGIN)
            )
            yield Audited(name, read_json(results / SUMMARY), origins.changes(Stage("audit", name)))


def _draw_once(results: Results, origins: Origins) -> Path:
    """DVC reruns the whole report for any experiment's sake, and each takes seconds to draw."""
    code = origins.code.fingerprint(__name__, f"{results.study.package}.figures")
    digest = hashlib.sha256(f"{matplotlib.__version__} {code} {results.notice}".encode())
    for path in filter(Path.is_file, sorted(results.folder.rglob("*"))):
        digest.update(hash_file(path))
    cache = origins.workspace.drawings / results.name
    drawn = cache / digest.hexdigest()[:24]
    if not (drawn / SECTION).exists():
        delete_files(our_files(cache, "drawings"), cache)
        exports = Folder(f"{results.name}/", out_of_date=bool(results.changes))
        with matplotlib.rc_context(STYLE), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")  # the tables have such a name
            section = build_section(results, exports)
        html = render(SECTION, section=section)
        with whole_folder(drawn) as folder:
            for path, content in {**exports.files, SECTION: html.encode()}.items():
                (folder / path).parent.mkdir(parents=True, exist_ok=True)
                (folder / path).write_bytes(content)
    return drawn
