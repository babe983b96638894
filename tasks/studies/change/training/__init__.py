"""Shards of pairs -> batches, models and losses."""

from .task import ChangeTask as open_task

__all__ = ["open_task"]
