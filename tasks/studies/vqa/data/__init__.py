"""Questions and scene graphs in GQA's format, read or generated -> shards of graphs."""

from .write import write_shards

__all__ = ["write_shards"]
