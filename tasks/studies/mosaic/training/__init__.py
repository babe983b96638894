"""Shards of mosaics -> batches, models and losses."""

from .task import MosaicTask as open_task

__all__ = ["open_task"]
