"""What the page says of one experiment, and of them all."""

from collections.abc import Sequence
from typing import Any

from ..core.results import Detail, Results
from ..metrics.interventions import INTERVENTIONS
from . import gallery, overview, plots, strips, tables
from .export import Folder
from .findings import by_gap, verdict
from .parts import Panel, Table
from .plots import sweep_curves
from .study import figures_of, headline
from .tables import MAIN_METRICS, results_table


def build_section(results: Results, folder: Folder) -> dict[str, Any]:
    """The template's values. Figures and tables go into `folder` as they are made."""
    section = {"name": results.name, "notice": results.notice, "headline": headline(results)}
    if not results.cases:
        return section | _case(results, folder)
    return section | {
        "overview": _table("test", tables.overview_table(results, MAIN_METRICS), folder),
        "curves": _panel(sweep_curves(results), folder),
        "cases": [build_section(case, folder / case.name) for case in results.cases.values()],
    }


def build_overview(found: Sequence[Results], folder: Folder) -> dict[str, Any] | None:
    if not (answers := overview.answers(found)):
        return None
    return {
        "headline": overview.headline(answers),
        "note": overview.NOTE,
        "table": _table("overview", overview.table(answers), folder),
        "panel": _panel(overview.figure(answers), folder),
    }


def _case(results: Results, folder: Folder) -> dict[str, Any]:
    figures = figures_of(results.study)
    published = figures.published(results)
    contents = {
        "sparsity": results_table(results, "test", figures.sparsity_metrics, published),
        "interventions": results_table(results, "test", ("accuracy", *INTERVENTIONS)),
        "splits": tables.splits_table(results),
    }
    panels, exhibits, paired = [], [], None
    if results.scored_variants:
        panels = [*figures.panels(results), plots.learning_curves(results)]
        exhibits = figures.exhibits(results)
        if results.differences:
            contents["differences"] = tables.differences_table(results)
            paired = _panel(plots.paired_differences(results), folder)
    return {
        "cases": [],
        "verdict": verdict(results),
        "paragraphs": figures.describe(results),
        "published": published,
        "tests": {
            title: _table(split, results_table(results, split, MAIN_METRICS, published), folder)
            for split, title in figures.test_splits.items()
            if split in results.about["examples"]
        },
        "tables": {name: _table(name, table, folder) for name, table in contents.items()},
        "exhibits": [vars(x) | _table(x.title, x.table, folder) for x in exhibits],
        "paired": paired,
        # The narrow ones come first, so that they pair up.
        "panels": [_panel(x, folder) for x in sorted(panels, key=lambda x: x.layout != "half")],
        "gallery": _gallery(results, folder) if results.has(Detail.GALLERY) else None,
        "strips": _strips(results, folder) if results.has(Detail.STRIPS) else None,
        "about": results.about,
    }


def _gallery(results: Results, folder: Folder) -> dict[str, Any]:
    cards, figures = gallery.cards(results), figures_of(results.study)
    return {
        "cards": cards,
        "variants": {card.variant: results.label(card.variant) for card in cards},
        "first": min(
            by_gap(results), key=lambda x: results.mean(x, "spread") > 0.9999
        ),  # flat last
        "key": f"{gallery.KEY} {figures.drawing_key(results.info)}",
        "links": folder.add_figure(gallery.gallery_figure(results, cards)),
    }


def _strips(results: Results, folder: Folder) -> dict[str, Any]:
    found = strips.read_strips(results)
    return {
        "strips": found,
        "variants": {strip.variant: results.label(strip.variant) for strip in found},
        "first": results.contenders[0],
        "key": strips.KEY,
        "links": folder.add_figure(strips.strips_figure(results, found)),
    }


def _table(name: str, table: Table, folder: Folder) -> dict[str, Any]:
    return {**table._asdict(), "links": folder.add_table(name, table)}


def _panel(panel: Panel, folder: Folder) -> dict[str, Any]:
    links = folder.add_figure(panel)
    shown = {"title": panel.title, "caption": panel.caption, "layout": panel.layout}
    return {**shown, "svg": folder.files[links["SVG"]], "links": links}
