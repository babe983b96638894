"""What every process that computes sets first."""

import atexit
import ctypes
import gc
import os
import platform
from functools import cache

_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3  # see mallopt(3)


@cache
def prepare_process() -> None:
    """So that each gives the same numbers.

    Call it before a process's first matrix product, which is when MKL reads its setting.
    """
    # Otherwise a product's rounding depends on its address, and so on a run's place in its stack.
    os.environ.setdefault("MKL_CBWR", "AUTO")
    # Otherwise glibc gives a step's activations back to the kernel, and each page faults anew.
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_TRIM_THRESHOLD, 2**30)
        mallopt(_MMAP_THRESHOLD, 2**25)  # the most that it allows


def give_back_memory() -> None:
    """glibc keeps freed blocks that lie between used ones, which may add up to a model's size."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def spare_the_collector() -> None:
    """For a process of our own. Its imports make a million objects that are never garbage."""
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
