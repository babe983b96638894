"""A mosaic experiment in a sentence."""

from ...report.findings import widest_gap as headline

__all__ = ["headline"]
