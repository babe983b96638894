"""What pooling adds to a picture classifier's scores: parts, similarities and paired gains."""

from ....score.classifier import answer
from ....score.pictures import draw
from .scores import OWN_METRICS, conclude, measure

__all__ = ["OWN_METRICS", "answer", "conclude", "draw", "measure"]
