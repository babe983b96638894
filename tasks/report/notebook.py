"""Results as a notebook shows them: the verdicts, the scores and a figure."""

import io
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from ..core.results import Results
from . import verdicts
from .pages import render
from .parts import Panel, Table
from .tables import interval_note, overview_table


class ExperimentResults:
    def __init__(self, results: Results[Any]) -> None:
        self._results, self.summary = results, results.conclusions

    def to_frame(self) -> pd.DataFrame:
        """runs.parquet: a row for each chosen run and split."""
        return self._results.runs.copy()

    def to_latex(self) -> str:
        """The test table, for the booktabs package."""
        from .export import Folder

        folder = Folder("", out_of_date=bool(self._results.changes))
        return folder.add_table("test", overview_table(self._results))["LaTeX"].content.decode()

    def __repr__(self) -> str:
        header, rows = overview_table(self._results)
        table = pd.DataFrame(rows, columns=header).to_string(index=False)
        return f"{self._results.notice}\n{table}".removeprefix("\n")

    def _repr_html_(self) -> str:
        from matplotlib import rc_context

        from . import plots
        from .look import STYLE

        results = self._results
        tables = {f"Test set, in %, with {interval_note(results)}": overview_table(results)}
        judged = {
            f"{label}, at {part.name}" if results.cases else label: entry
            for part in results.parts
            for label, entry in verdicts.by_label(part).items()
        }
        if judged:
            tables = {"Verdicts": verdicts.brief_table("variant", judged)} | tables
        with rc_context(STYLE):
            panels = [plots.sweep_curves(results)] if results.cases else []
            if not results.cases and results.scored_variants:
                panels = [*plots.parameter_curves(results)] or [plots.accuracy_against_ft(results)]
            return _html(results.notice, tables, panels)


class MapResults(dict[str, Any]):
    """summary.json of an audit or a set of maps."""

    def to_frame(self) -> pd.DataFrame:
        """A row for each map, with its verdicts and each metric's mean."""
        return pd.DataFrame(
            {"map": name, **entry["verdicts"]}
            | {k: x["mean"] for k, x in entry.items() if isinstance(x, dict) and "mean" in x}
            for name, entry in self["maps"].items()
        )

    def _repr_html_(self) -> str:
        from matplotlib import rc_context

        from . import maps, plots
        from .look import STYLE

        entries = {maps.label(name, entry): entry for name, entry in self["maps"].items()}
        tables = {
            "Verdicts": verdicts.brief_table("map", entries),
            f"Mass beside its rivals', in %, with {maps.INTERVALS}": maps.rivals_table(self),
        }
        leads = {name: x["leads"] for name, x in entries.items() if x["leads"]}
        with rc_context(STYLE):
            return _html("", tables, [plots.leads_over_rivals(leads)] if leads else [])


def _html(notice: str, tables: Mapping[str, Table], panels: Sequence[Panel]) -> str:
    from .fonts import lend_fonts

    pictures = []
    for panel in panels:
        lend_fonts(panel.figure)
        panel.figure.savefig(svg := io.BytesIO(), format="svg")
        pictures.append((panel, svg.getvalue()))
    return render("notebook.html", notice=notice, tables=tables, pictures=pictures)
