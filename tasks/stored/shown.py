"""`sdc.results`: what an experiment or an audit of a workspace found, for a notebook."""

import warnings
from pathlib import Path

from ..core.errors import InputError
from ..core.results import SUMMARY, out_of_date, read_audit
from ..core.workspace import Stage, Workspace
from ..params.load import load_params
from ..report.citations import CitedResults
from ..report.notebook import ExperimentResults, MapResults
from .citation_files import holds_citations, load_citations
from .origin import Origins, OutOfDateWarning


def results(
    name: str, *, workspace: str | Path = "."
) -> ExperimentResults | MapResults | CitedResults:
    """An experiment's or an audit's, which a notebook shows, and `to_frame()` tabulates."""
    here = Workspace.find(workspace)
    origins, summary = Origins(here, params := load_params(here)), here.results(name) / SUMMARY
    if name not in params.audits:
        params.experiment(name)
    if not summary.exists():
        raise InputError(f"{name} has no results here. `sdc run {name}` makes them.")
    if changes := origins.changes(Stage("audit" if name in params.audits else "score", name)):
        warnings.warn(out_of_date(name, changes), OutOfDateWarning, stacklevel=2)
    if holds_citations(summary.parent):
        return CitedResults(load_citations(summary.parent))
    if name in params.audits:
        return MapResults(read_audit(summary.parent))
    return ExperimentResults(origins.results(name))
