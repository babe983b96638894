"""Shards of captioned images -> batches, models and losses."""

from .task import CaptioningTask as open_task

__all__ = ["open_task"]
