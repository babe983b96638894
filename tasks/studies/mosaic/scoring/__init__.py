"""The mosaic study's own metrics, and the tables and drawings behind its figures."""

from .bayes import ceiling
from .draw import draw
from .plane import probe
from .scores import OWN_METRICS, details, own_metrics

__all__ = ["OWN_METRICS", "ceiling", "details", "draw", "own_metrics", "probe"]
