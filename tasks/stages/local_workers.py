"""Train a job without Ray: in this process, or in one for each of this machine's cores."""

import multiprocessing
import os
import signal
import sys
import threading
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any, NamedTuple

import torch
from threadpoolctl import threadpool_limits

from ..training.runs import Run
from ..training.worker import RESTARTS, Job, Message, Worker, workers_died
from ..training.worker_group import WorkerGroup

# Workers are forked from a server that has imported these and computed nothing, which is safe.
# Our own modules are left out, so that each stage's workers run the code as it then is.
PRELOADED = ["torch", "torch.fx.experimental.proxy_tensor", "torch._dynamo"]

Stacks = Sequence[Sequence[Run]]


class _Busy(NamedTuple):
    process: BaseProcess
    stack: Sequence[Run]
    deaths: int  # of the workers that had this stack before


def train_here(
    job: Job, stacks: Stacks, scratch: Path, hear: Callable[[Message], None], debug: bool = False
) -> None:
    device = torch.device(stacks[0][0].hardware.device)
    worker = Worker(
        job=job, device=device, scratch=scratch, send=hear, group=WorkerGroup(), raises=debug
    )
    with threadpool_limits(1):
        for stack in stacks:
            worker.work(stack)


def train_in_processes(
    job: Job, stacks: Stacks, slots: int, scratch: Path, hear: Callable[[Message], None]
) -> None:
    waiting, busy = deque((stack, 0) for stack in stacks), dict[Any, _Busy]()

    def hand_out(pipe: Connection, process: BaseProcess) -> None:
        busy[pipe] = _Busy(process, *waiting.popleft())
        pipe.send(busy[pipe].stack)

    try:
        while waiting or busy:
            while waiting and len(busy) < slots:
                hand_out(*_start_worker(job, scratch))
            for pipe in wait([*busy]):
                process, stack, deaths = busy[pipe]
                if message := _receive(pipe):
                    hear(message)
                    if message.ended and waiting:
                        hand_out(pipe, process)  # pyright: ignore[reportArgumentType]
                    elif message.ended:
                        _end(busy.pop(pipe).process)
                    continue
                _end(busy.pop(pipe).process)
                if deaths == RESTARTS:
                    raise workers_died(f"its exit status was {process.exitcode}")
                waiting.appendleft((stack, deaths + 1))
    finally:
        for each in busy.values():
            _end(each.process)


def _start_worker(job: Job, scratch: Path) -> tuple[Connection, BaseProcess]:
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(PRELOADED)
    os.environ["PYTHONSAFEPATH"] = "1"  # or a workspace's random.py would hide Python's
    ours, theirs = context.Pipe()
    process = context.Process(target=_serve, args=(theirs, job, scratch))
    process.start()
    theirs.close()
    return ours, process


def _receive(pipe: Any) -> Message | None:
    """None if the worker has died."""
    try:
        return pipe.recv()
    except (EOFError, ConnectionError):
        return None


def _end(process: BaseProcess) -> None:
    process.kill()
    process.join()


def _serve(pipe: Connection, job: Job, scratch: Path) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the driver hears Ctrl-C, and ends us
    threading.Thread(target=_follow_the_driver, daemon=True).start()
    os.environ["OMP_NUM_THREADS"] = "1"  # for the libraries that are still to load
    sys.stdout.reconfigure(line_buffering=True)  # pyright: ignore[reportAttributeAccessIssue]
    with suppress(EOFError, ConnectionError):
        while True:
            train_here(job, [pipe.recv()], scratch, pipe.send)


def _follow_the_driver() -> None:
    """Even SIGKILL then leaves no worker behind."""
    if driver := multiprocessing.parent_process():
        driver.join()
        os._exit(1)
