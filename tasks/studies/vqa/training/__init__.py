"""Shards of questions and scene graphs -> batches, models and losses."""

from .task import VqaTask as open_task

__all__ = ["open_task"]
