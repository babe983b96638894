"""What a worker does with its share of a job, and what it tells the driver."""

import time
import traceback
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import torch

from ..core.errors import SdcError, describe
from ..core.storage import Folder
from ..core.study import Study
from ..datasets.shards import Shards
from .loop import TrainingContext, train
from .records import Curve
from .runs import Run
from .store import RunStore
from .worker_group import WorkerGroup, WorkerLost

REPORT_SECONDS = 2.0
RESTARTS = 3  # of work whose worker died


@dataclass(frozen=True, kw_only=True)
class Job:
    shards: Mapping[str, Folder]  # by digest; a sweep has several
    store: RunStore
    checkpoint_seconds: float


class Message(NamedTuple):
    keys: tuple[str, ...]  # of the runs in one stack
    share_done: float
    ended: bool = False
    failed: str | None = None  # the runs' own code raised this; the other stacks go on
    stopped: str | None = None  # the machine or the storage is at fault; the job stops
    curves: Mapping[str, Curve] = {}  # by key, of the runs that have been validated since the last


@dataclass(frozen=True, kw_only=True)
class Worker:
    job: Job
    device: torch.device
    scratch: Path
    send: Callable[[Message], None]
    group: WorkerGroup
    raises: bool = False  # an error, for a debugger, where it would send word of it

    def work(self, stack: Sequence[Run]) -> None:
        keys = tuple(run.key for run in stack)
        torch.set_num_threads(1)  # runs share the cores, and sums keep one order on any machine
        try:
            curves = self._train(stack, keys)
        except WorkerLost:
            raise
        except Exception as error:
            if self.raises:
                raise
            if isinstance(error, OSError | MemoryError | SdcError | torch.OutOfMemoryError):
                self.send(Message(keys, 0.0, stopped=describe(error)))
            else:
                traceback.print_exc()
                self.send(Message(keys, 1.0, ended=True, failed=describe(error)))
            if self.group.size > 1:
                raise  # or the others would wait for this worker for ever
        else:
            if self.group.is_leader:
                self.send(Message(keys, 1.0, ended=True, curves=curves))

    def _train(self, stack: Sequence[Run], keys: tuple[str, ...]) -> dict[str, Curve]:
        """Gives the curves that it has yet to send."""
        job, last_report, curves = self.job, time.monotonic(), dict[str, Curve]()

        def on_step(share_done: float) -> None:
            nonlocal last_report
            if self.group.is_leader and time.monotonic() - last_report >= REPORT_SECONDS:
                self.send(Message(keys, share_done, curves=dict(curves)))
                curves.clear()
                last_report = time.monotonic()

        # A worker may have died after it finished some.
        if left := [run for run in stack if job.store.read_run(run.key) is None]:
            folder = job.shards[left[0].shards_digest]
            context = TrainingContext(
                shards=Shards(folder, self.scratch, Study(left[0].study).settings.Info),
                store=job.store,
                device=self.device,
                group=self.group,
                checkpoint_seconds=job.checkpoint_seconds,
                on_step=on_step,
                on_validation=lambda run, curve: curves.update({run.key: [*curve]}),
            )
            train(left, context)
        return curves


def stopped(cause: str) -> SdcError:
    return SdcError(f"training stopped: {cause.rstrip('.')}. Run again to resume.")


def workers_died(last_words: str) -> SdcError:
    return stopped(f"a run's worker died {RESTARTS + 1} times: {last_words}")
