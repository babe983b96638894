"""Use no more threads than there are idle cores.

PyTorch's threads spin while they wait for each other. If another program has one of their cores,
every operation then waits for a whole turn of the scheduler.
"""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager

import psutil
import torch
from threadpoolctl import threadpool_limits

FIRST_LOOK, LEAST_LOOK = 0.1, 0.5  # seconds, over which the load is measured
BUSY = 0.35  # of a core, from which other programs count as having it


class Cores:
    def __init__(self) -> None:
        self.most, self._last = torch.get_num_threads(), _usage()

    def adjust(self, least_look: float = LEAST_LOOK) -> None:
        """Set the count of threads by how busy other programs have been since the last look."""
        if self.most == 1 or time.monotonic() - self._last[0] < least_look:
            return
        now, cores = _usage(), len(_own_cores())
        seconds, busy, ours = (x - y for x, y in zip(now, self._last, strict=True))
        taken = int((busy - ours) / seconds + 1 - BUSY)
        torch.set_num_threads(max(1, min(self.most, cores - taken)))
        self._last = now


@contextmanager
def sharing_cores() -> Iterator[Cores]:
    """Call `adjust` between pieces of work. NumPy's own threads, which spin too, are turned off."""
    cores = Cores()
    try:
        time.sleep(FIRST_LOOK * (cores.most > 1))
        cores.adjust(0)
        with threadpool_limits({"libscipy_openblas": 1, "libopenblas": 1}):
            yield cores
    finally:
        torch.set_num_threads(cores.most)


def _own_cores() -> list[int]:
    own = getattr(os, "sched_getaffinity", None)  # macOS has none
    return sorted(own(0) if own else range(psutil.cpu_count() or 1))


def _usage() -> tuple[float, float, float]:
    """Give the time, and the seconds that our cores have been busy: in all, and for us."""
    times = psutil.cpu_times(percpu=True)
    busy = sum(x.user + x.nice + x.system for n, x in enumerate(times) if n in {*_own_cores()})
    return time.monotonic(), busy, time.process_time()
