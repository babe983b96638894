"""What a worker does with its share of a job, and what it tells the driver."""

import time
import traceback
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import torch

from ..compute import ComputeSettings
from ..errors import SdcError, describe
from ..shard.reader import Shards
from ..storage import Folder
from .loop import Site, train
from .runs import Run
from .store import RunStore
from .team import Team, TeamBroken

REPORT_SECONDS = 2.0


@dataclass(frozen=True, kw_only=True)
class Job:
    runs: Sequence[Run]
    shards: Folder
    store: RunStore
    compute: ComputeSettings


class Message(NamedTuple):
    run: int  # its place in the job
    share_done: float
    ended: bool = False
    failed: str | None = None  # the run's own code raised this; the other runs go on
    stopped: str | None = None  # the machine or the storage is at fault; the job stops


@dataclass(frozen=True, kw_only=True)
class Worker:
    job: Job
    device: torch.device
    scratch: Path
    send: Callable[[Message], None]
    team: Team

    def work(self, index: int) -> None:
        torch.set_num_threads(1)  # runs share the cores, and sums keep one order on any machine
        try:
            self._train(index)
        except TeamBroken:
            raise
        except Exception as error:
            if isinstance(error, OSError | MemoryError | SdcError | torch.OutOfMemoryError):
                self.send(Message(index, 0.0, stopped=describe(error)))
            else:
                traceback.print_exc()
                self.send(Message(index, 1.0, ended=True, failed=describe(error)))
            if self.team.size > 1:
                raise  # or the others would wait for this worker for ever
        else:
            if self.team.leads:
                self.send(Message(index, 1.0, ended=True))

    def _train(self, index: int) -> None:
        job, last_report = self.job, time.monotonic()

        def on_step(_: Run, share_done: float) -> None:
            nonlocal last_report
            if self.team.leads and time.monotonic() - last_report >= REPORT_SECONDS:
                self.send(Message(index, share_done))
                last_report = time.monotonic()

        if job.store.read_run(job.runs[index].key) is None:  # a worker may have died after it
            site = Site(
                shards=Shards(job.shards, self.scratch),
                store=job.store,
                device=self.device,
                team=self.team,
                checkpoint_seconds=job.compute.checkpoint_seconds,
                on_step=on_step,
            )
            train([job.runs[index]], site)
