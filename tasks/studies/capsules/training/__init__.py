"""Shards of images -> batches, models and losses."""

from .task import CapsulesTask as open_task

__all__ = ["open_task"]
