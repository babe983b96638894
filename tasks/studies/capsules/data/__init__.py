"""Small labelled images, alone or among clutter -> shards."""

from .write import write_shards

__all__ = ["write_shards"]
