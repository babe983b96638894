"""What VQA adds to a classifier's scores: kinds of question, hops, and the note's three claims."""

from ....score.classifier import answer
from .draw import draw
from .scores import OWN_METRICS, conclude, measure

__all__ = ["OWN_METRICS", "answer", "conclude", "draw", "measure"]
