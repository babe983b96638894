"""What the page says of one experiment, and of them all."""

from collections.abc import Sequence
from typing import Any

from ..core.results import Results
from ..metrics.interventions import INTERVENTIONS
from . import overview, plots, tables, verdicts
from .export import Folder, place_panel, place_table
from .findings import differences, subject
from .gallery import galleries
from .numbers import OTHER_MEASURES
from .plots import sweep_curves
from .standings import build_standings
from .study import figures_of, headline
from .tables import MAIN_METRICS, interval_note, results_table


def build_section(results: Results, folder: Folder) -> dict[str, Any]:
    """The template's values. Figures and tables go into `folder` as they are made."""
    section: dict[str, Any] = {
        "name": results.name,
        "notice": results.notice,
        "headline": headline(results),
    }
    section["intervals"] = interval_note(results)
    if not results.cases:
        return section | _case(results, folder)
    rows = overview.rows_of([results])
    return section | {
        "verdicts": rows
        and {
            "table": place_table("verdicts", overview.verdicts_table(rows), folder),
            "note": overview.note(rows),
        },
        "overview": place_table("test", tables.overview_table(results, MAIN_METRICS), folder),
        "curves": place_panel(sweep_curves(results), folder),
        "cases": [build_section(case, folder / case.name) for case in results.cases.values()],
    }


def build_overview(found: Sequence[Results], folder: Folder) -> dict[str, Any] | None:
    if not (rows := overview.rows_of(found)):
        return None
    return {
        "headline": overview.headline(rows),
        "note": overview.note(rows),
        "table": place_table("overview", overview.verdicts_table(rows), folder),
        "scores": place_table("scores", overview.scores_table(rows), folder),
        "panel": place_panel(overview.figure(rows), folder),
    }


def _case(results: Results, folder: Folder) -> dict[str, Any]:
    figures = figures_of(results.study)
    published = figures.published(results)
    contents = {
        "sparsity": results_table(results, "test", figures.sparsity_metrics, published),
        "interventions": results_table(
            results, "test", ("accuracy", "accuracy_constant", *INTERVENTIONS)
        ),
        "splits": tables.splits_table(results),
    }
    main = tables.with_leading(results, MAIN_METRICS)
    panels, exhibits, paired, answers, standings = [], [], None, None, None
    judged = verdicts.by_label(results)
    if results.scored_variants:
        panels = [*plots.parameter_curves(results), *figures.panels(results)]
        panels.append(plots.learning_curves(results))
        exhibits = figures.exhibits(results)
        comparisons = tables.comparisons(results)
        standings = build_standings(
            "variant", judged, comparisons, results.about.get("salience"), folder
        )
        if judged:
            answers = {"subject": f"{subject(results)}:", "answers": verdicts.of_chosen(results)}
            standings["is_short"] = False  # the chosen variant's grounds lead the section
        if any(x.leads for x in judged.values()):
            contents["measures"] = results_table(results, "test", OTHER_MEASURES)
        if comparisons:
            paired = place_panel(plots.paired_differences(results), folder)
    return {
        "cases": [],
        "answers": answers,
        "standings": standings,
        "interventions_note": " ".join(
            f"{variant} has none: {reason}."
            for variant, reason in results.about.get("only_blocks", {}).items()
        ),
        "differences": differences(results),
        "paragraphs": figures.describe(results),
        "published": published,
        "tests": {
            title: place_table(split, results_table(results, split, main, published), folder)
            for split, title in figures.test_splits.items()
            if split in results.about["examples"]
        },
        "tables": {name: place_table(name, table, folder) for name, table in contents.items()},
        "exhibits": [vars(x) | place_table(x.title, x.table, folder) for x in exhibits],
        "paired": paired,
        # The narrow ones come first, so that they pair up.
        "panels": [
            place_panel(x, folder) for x in sorted(panels, key=lambda x: x.layout != "half")
        ],
        "galleries": [*galleries(results, figures.drawing_key(results.info))],
        "about": results.about,
    }
