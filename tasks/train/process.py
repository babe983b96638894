"""Settings of a whole process that trains."""

import ctypes
import os
import platform
from functools import cache

_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3  # see mallopt(3)


@cache
def prepare_process() -> None:
    """Call it before the first matrix product, which is when MKL reads its setting."""
    # Otherwise a product's rounding depends on its address, and so on a run's place in its stack.
    os.environ.setdefault("MKL_CBWR", "AUTO")
    # Otherwise glibc gives a step's activations back to the kernel, and each page faults anew.
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_TRIM_THRESHOLD, 2**30)
        mallopt(_MMAP_THRESHOLD, 2**25)  # the most that it allows
