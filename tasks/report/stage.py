"""results -> report/index.html, and a folder of figures and tables for each experiment."""

import warnings
from collections.abc import Sequence

import matplotlib

from ... import __version__
from ..files import whole_folder
from ..score.breakdown import OUTCOMES
from ..score.results import Results
from ..workspace import Workspace
from .export import Folder
from .look import STYLE
from .pages import render
from .section import build_section


def report(workspace: Workspace, names: Sequence[str]) -> None:
    """Cover those of the named experiments that have results."""
    found, exports = [Results(workspace.results(name)) for name in names], Folder("")
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the tables still show such a name
        sections = [build_section(x, exports / x.name) for x in found if x.exists()]
    page = render("report/page.html", sections=sections, outcomes=OUTCOMES, version=__version__)
    with whole_folder(workspace.report.parent) as folder:
        for path, content in {**exports.files, workspace.report.name: page.encode()}.items():
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / path).write_bytes(content)
