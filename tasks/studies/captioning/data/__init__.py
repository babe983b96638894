"""Data in COCO's format -> shards of features, captions and evidence."""

from .write import write_shards

__all__ = ["write_shards"]
