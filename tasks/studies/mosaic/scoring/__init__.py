"""The mosaic study's own metrics, and the tables and drawings behind its figures."""

from ....score.classifier import answer
from .draw import draw
from .scores import OWN_METRICS, conclude, measure

__all__ = ["OWN_METRICS", "answer", "conclude", "draw", "measure"]
