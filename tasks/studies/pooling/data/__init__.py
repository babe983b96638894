"""Pictures by class -> shards of features, boxes and parts."""

from .write import write_shards

__all__ = ["write_shards"]
