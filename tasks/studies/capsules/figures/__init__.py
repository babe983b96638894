"""The capsules study's part of the report."""

from .plots import panels
from .tables import exhibits
from .text import describe, drawing_key, published

__all__ = [
    "SPARSITY_METRICS",
    "TEST_SPLITS",
    "describe",
    "drawing_key",
    "exhibits",
    "panels",
    "published",
]

SPARSITY_METRICS = ("dist", "entropy", "spread")
TEST_SPLITS = {"test": "On the test set"}
