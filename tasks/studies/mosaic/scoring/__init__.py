"""The mosaic study's own metrics, and the tables behind its figures."""

from .scores import OWN_METRICS, details, own_metrics

__all__ = ["OWN_METRICS", "details", "own_metrics"]
