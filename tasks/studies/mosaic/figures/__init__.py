"""The mosaic study's part of the report."""

from ....report.parts import Panel
from ....score.results import Results
from .plane import plane_maps
from .plots import outcome_shares, threshold_curve
from .published import published
from .text import describe, drawing_key

__all__ = ["SPARSITY_METRICS", "TEST_SPLITS", "describe", "drawing_key", "panels", "published"]

SPARSITY_METRICS = ("nnz", "dist", "entropy", "spread")
TEST_SPLITS = {
    "test": "On the test set",
    "test_seen": "The published way: new mosaics of images seen in training",
}


def panels(results: Results) -> list[Panel]:
    return [threshold_curve(results), outcome_shares(results), *plane_maps(results)]
