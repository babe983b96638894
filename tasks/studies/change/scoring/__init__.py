"""Score a model's captions and maps, as they are and after each edit of the maps."""

from .examples import answer, draw
from .scores import OWN_METRICS, conclude, measure

__all__ = ["OWN_METRICS", "answer", "conclude", "draw", "measure"]
