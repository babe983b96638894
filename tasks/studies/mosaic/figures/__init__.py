"""The mosaic study's part of the report."""

from ....report.classes import class_exhibit, class_figure
from ....report.parts import Exhibit, Panel
from ....report.plots import accuracy_against_ft
from ....score.results import Results
from .plane import plane_maps
from .plots import outcome_shares, threshold_curve
from .published import published
from .text import describe, drawing_key

__all__ = [
    "SPARSITY_METRICS",
    "TEST_SPLITS",
    "describe",
    "drawing_key",
    "exhibits",
    "panels",
    "published",
]

SPARSITY_METRICS = ("nnz", "dist", "entropy", "spread")
TEST_SPLITS = {
    "test": "On the test set",
    "test_seen": "The published way: new mosaics of images seen in training",
}


def exhibits(results: Results) -> list[Exhibit]:
    return [class_exhibit(results)] if results.has("classes") else []


def panels(results: Results) -> list[Panel]:
    by_class = [class_figure(results)] if results.has("classes") else []
    own = [threshold_curve(results), outcome_shares(results), *plane_maps(results)]
    return [accuracy_against_ft(results), *by_class, *own]
