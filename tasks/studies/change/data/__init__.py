"""Pairs of pictures -> shards of features, captions and evidence."""

from .write import write_shards

__all__ = ["write_shards"]
