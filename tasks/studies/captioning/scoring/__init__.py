"""Let a model write captions, and score them and the attention behind their words."""

from .conclusions import conclude
from .examples import answer, draw
from .scores import OWN_METRICS, measure

__all__ = ["OWN_METRICS", "answer", "conclude", "draw", "measure"]
