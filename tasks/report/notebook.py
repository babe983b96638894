"""Results as a notebook shows them: the verdicts, the scores and a figure."""

import io
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from ..core.results import Results
from . import verdicts
from .conclusion import Conclusion, conclude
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
        """A row for each map, with its verdicts, their sizes and each metric's mean."""
        return pd.DataFrame(
            {"map": name, **entry["verdicts"]}
            | {f"{key}_size": x and x["mean"] for key, x in entry["sizes"].items()}
            | {k: x["mean"] for k, x in entry.items() if isinstance(x, dict) and "mean" in x}
            for name, entry in self["maps"].items()
        )

    def _repr_html_(self) -> str:
        from matplotlib import rc_context

        from . import standings
        from .look import STYLE

        judged = verdicts.of_maps(self)
        tables = {
            "Verdicts, with their sizes": verdicts.brief_table("map", judged),
            "Mass beside its rivals', in %": standings.rivals_table("map", judged),
        }
        notices = [*self.get("notices", ()), *filter(None, [self.get("caveat")])]
        # The verdicts of 0.2.0 have no sizes to conclude from.
        conclusion = None if "caveat" in self else conclude(self, self.get("scores"))
        with rc_context(STYLE):
            panel = standings.leads_figure(judged)
            return _html(" ".join(notices), tables, [panel] if panel else [], conclusion)


def _html(
    notice: str,
    tables: Mapping[str, Table],
    panels: Sequence[Panel],
    conclusion: Conclusion | None = None,
) -> str:
    from .fonts import lend_fonts

    pictures = []
    for panel in panels:
        lend_fonts(panel.figure)
        panel.figure.savefig(svg := io.BytesIO(), format="svg")
        pictures.append((panel, svg.getvalue()))
    values = {"notice": notice, "tables": tables, "pictures": pictures, "conclusion": conclusion}
    return render("notebook.html", **values)
