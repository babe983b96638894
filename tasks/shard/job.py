"""What the shard stage hands to a study."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from ..display import Display
from ..workspace import Workspace
from .writer import ShardWriter

if TYPE_CHECKING:
    import torch


@dataclass(frozen=True, kw_only=True)
class ShardJob:
    path: Path  # of the data
    writer: ShardWriter
    workspace: Workspace
    display: Display
    may_use_gpu: bool

    @property
    def device(self) -> torch.device:
        import torch

        return torch.device("cuda" if self.may_use_gpu and torch.cuda.is_available() else "cpu")
