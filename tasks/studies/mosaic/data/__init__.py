"""Base data -> shards of mosaics."""

from .compose import write_shards

__all__ = ["write_shards"]
