"""The files in the page and beside it: figures as SVG and PDF, and tables as CSV and LaTeX."""

import csv
import io
import re
from dataclasses import dataclass, field, replace
from itertools import count
from typing import Any, NamedTuple

from matplotlib import rc_context
from pylatexenc.latexencode import unicode_to_latex

from .fonts import lend_fonts
from .numbers import ABSENT, ESTIMATE, NUMBER
from .overview import OUT_OF_DATE
from .parts import Panel, Table

MEDIA_TYPES = {
    "svg": "image/svg+xml",
    "pdf": "application/pdf",
    "csv": "text/csv",
    "tex": "application/x-tex",
}
_QUALIFIERS = ("paper", "size")  # titles that speak of a column to their left


class File(NamedTuple):
    name: str
    content: bytes
    media_type: str


Files = dict[str, File]  # by the name of the format


@dataclass(frozen=True)
class Folder:
    """Collects files, by their path from the page."""

    path: str
    files: dict[str, bytes] = field(default_factory=dict)
    out_of_date: bool = False  # each file then says so, since it travels without the page

    def __truediv__(self, name: str) -> "Folder":
        return replace(self, path=f"{self.path}{name}/")

    def add_figure(self, panel: Panel) -> Files:
        if self.out_of_date:
            panel.figure.text(0.5, 0.5, OUT_OF_DATE, ha="center", size=20, alpha=0.3, rotation=20)
        lend_fonts(panel.figure)
        svg, pdf = io.BytesIO(), io.BytesIO()
        if layout := panel.figure.get_layout_engine():  # `savefig` would draw all twice for it
            layout.execute(panel.figure)
        with rc_context({"figure.constrained_layout.use": False}):
            panel.figure.set_layout_engine(None)
            panel.figure.savefig(svg, format="svg", metadata={"Date": None, "Creator": None})
            panel.figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
        return {
            "SVG": self._add(panel.title, "svg", svg.getvalue()),
            "PDF": self._add(panel.title, "pdf", pdf.getvalue()),
        }

    def add_table(self, name: str, table: Table) -> Files:
        if self.out_of_date:
            last = [OUT_OF_DATE, *[""] * (len(table.header) - 1)]
            table = table._replace(rows=[*table.rows, last])
        return {
            # Without the byte order mark, Excel misreads accents.
            "CSV": self._add(name, "csv", as_csv(table).encode("utf-8-sig")),
            "LaTeX": self._add(name, "tex", as_latex(table).encode()),
        }

    def _add(self, title: str, suffix: str, content: bytes) -> File:
        stem = self.path + re.sub(r"[^a-z0-9]+", "-", title.lower())[:80]
        # Titles that hold a user's names may differ only in what a file's name leaves out.
        paths = (f"{stem}{f'-{n}' * (n > 1)}.{suffix}" for n in count(1))
        path = next(x for x in paths if x not in self.files)
        self.files[path] = content
        return File(path.replace("/", "-"), content, MEDIA_TYPES[suffix])


def as_csv(table: Table) -> str:
    """A margin, or the ends that stand for one, get columns apart, so every cell is a number."""
    columns: list[list[str]] = []
    for index, (title, *cells) in enumerate(zip(table.header, *table.rows, strict=True)):
        if index and title in _QUALIFIERS:
            title = f"{[x for x in table.header[:index] if x not in _QUALIFIERS][-1]} ({title})"
        if index == 0:  # names, which may be a user's
            columns.append([title, *cells])
            continue
        found = [ESTIMATE.fullmatch(cell) or cell.replace(ABSENT, "") for cell in cells]
        parts = [(x, "", "", "") if isinstance(x, str) else x.groups("") for x in found]
        for n, suffix in enumerate(("", " ±", " low", " high")):
            if not suffix or any(part[n] for part in parts):
                columns.append([title + suffix, *(part[n] for part in parts)])
    stream = io.StringIO()
    csv.writer(stream).writerows(zip(*(map(_inert, column) for column in columns), strict=True))
    return stream.getvalue()


def as_latex(table: Table) -> str:
    """A `tabular` that needs the booktabs package."""
    header, *rows = (
        " & ".join(map(_in_latex, row)) + r" \\" for row in (table.header, *table.rows)
    )
    start = rf"\begin{{tabular}}{{l{'r' * (len(table.header) - 1)}}}"
    lines = [start, r"\toprule", header, r"\midrule", *rows, r"\bottomrule", r"\end{tabular}"]
    return "\n".join(lines) + "\n"


def _inert(cell: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    is_formula = cell.lstrip().startswith(("=", "+", "-", "@")) and not NUMBER.fullmatch(cell)
    return f"'{cell}" if is_formula else cell


def _in_latex(cell: str) -> str:
    if NUMBER.fullmatch(cell) or ESTIMATE.fullmatch(cell):
        return "$" + cell.replace("±", r"\pm").replace(" [", r"\;[") + "$"
    text = unicode_to_latex(" ".join(cell.split()), unknown_char_warning=False)
    text = text.replace("|", r"\textbar{}")  # LaTeX's default font has a dash there
    return f"{{{text}}}" if text.startswith(("[", "*")) else text  # or \\ would take it as its own


def place_table(name: str, table: Table, folder: Folder) -> dict[str, Any]:
    return {**table._asdict(), "files": folder.add_table(name, table)}


def place_panel(panel: Panel, folder: Folder) -> dict[str, Any]:
    shown = {"title": panel.title, "caption": panel.caption, "layout": panel.layout}
    return {**shown, "files": folder.add_figure(panel)}
