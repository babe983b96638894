"""Shards of pictures -> batches, models and losses."""

from .task import PoolingTask as open_task

__all__ = ["open_task"]
