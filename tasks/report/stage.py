"""results -> report/index.html."""

import base64
import io
from collections.abc import Sequence
from typing import Any

import matplotlib
from jinja2 import Environment, PackageLoader, StrictUndefined

from ... import __version__
from ..files import write_whole
from ..score.interventions import INTERVENTIONS
from ..score.results import Results
from ..studies import STUDIES
from ..workspace import Workspace
from . import plots
from .findings import headline
from .parts import Panel
from .tables import MAIN_METRICS, results_table, splits_table


def report(workspace: Workspace, names: Sequence[str]) -> None:
    """Cover those of the named experiments that have results."""
    found = [Results(workspace.results(name)) for name in names]
    write_whole(workspace.report, render([x for x in found if x.exists()]).encode())


def render(experiments: Sequence[Results]) -> str:
    templates = Environment(
        loader=PackageLoader(__name__.rpartition(".")[0], ""),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters["data_url"] = _data_url
    with matplotlib.rc_context(plots.STYLE):
        sections = [_section(results) for results in experiments]
        return templates.get_template("page.html").render(sections=sections, version=__version__)


def _section(results: Results) -> dict[str, Any]:
    figures = STUDIES[results.about["study"]].figures
    published = figures.published(results)
    panels = []
    if results.scored_variants:
        shared = [plots.accuracy_against_ft(results), plots.learning_curves(results)]
        panels = sorted([shared[0], *figures.panels(results), shared[1]], key=_page_order)
    return {
        "name": results.name,
        "headline": headline(results),
        "paragraphs": figures.describe(results),
        "tables": {
            title: results_table(results, split, MAIN_METRICS, published)
            for split, title in figures.TEST_SPLITS.items()
            if split in results.about["examples"]
        },
        "published": published,
        "sparsity": results_table(results, "test", figures.SPARSITY_METRICS, published),
        "interventions": results_table(results, "test", ("accuracy", *INTERVENTIONS)),
        "splits": splits_table(results),
        "panels": panels,
        "about": results.about,
    }


def _page_order(panel: Panel) -> tuple[bool, bool]:
    """Plots come before pictures, and the narrow ones first, so that they pair up."""
    return panel.format == "png", panel.layout != "half"


def _data_url(panel: Panel) -> str:
    stream = io.BytesIO()
    if panel.format == "svg":
        panel.figure.savefig(stream, format="svg", metadata={"Date": None, "Creator": None})
    else:
        panel.figure.savefig(stream, format="png", dpi=130, metadata={"Software": None})
    media_type = "image/svg+xml" if panel.format == "svg" else "image/png"
    return f"data:{media_type};base64,{base64.b64encode(stream.getvalue()).decode()}"
