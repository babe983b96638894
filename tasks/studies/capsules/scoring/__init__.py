"""What capsules add to a picture classifier's scores: their cost, and their reconstructions."""

from ....score.classifier import answer
from ....score.pictures import draw
from .scores import OWN_METRICS, conclude, measure

__all__ = ["OWN_METRICS", "answer", "conclude", "draw", "measure"]
