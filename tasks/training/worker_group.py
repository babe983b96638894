"""The workers that train one run together. One worker alone is a group that sends nothing."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch.distributed as distributed
from torch import Tensor, nn


class WorkerLost(Exception):
    """Another worker has gone. It says nothing about the run."""


@dataclass(frozen=True)
class WorkerGroup:
    rank: int = 0
    size: int = 1

    @property
    def is_leader(self) -> bool:
        """The leader alone writes."""
        return self.rank == 0

    def sum(self, values: Tensor) -> Tensor:
        if self.size > 1:
            _together(distributed.all_reduce, values)
        return values

    def adopt_buffers(self, model: nn.Module) -> None:
        """Take the leader's batch statistics, since those are the ones that get stored."""
        for buffer in model.buffers() if self.size > 1 else ():
            _together(distributed.broadcast, buffer, src=0)


def _together(collective: Callable[..., Any], values: Tensor, **options: Any) -> None:
    try:
        collective(values, **options)
    except RuntimeError as error:
        raise WorkerLost(str(error)) from error
