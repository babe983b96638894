"""What a benchmark needs before it starts: its size, and what the checkout does not hold.

With SDC_BENCH_TINY=1, every script runs without arguments and ends in seconds. Its figures then
mean nothing, and go to the current folder. tests/test_benchmarks.py runs each script that way.
"""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import NoReturn, TypeVar

IS_TINY = os.environ.get("SDC_BENCH_TINY") == "1"
SKIPPED = 77  # the exit status of a script that lacks something, as in Automake
CHECKOUT = Path(__file__).parents[1]
LAST_RELEASE = "1c19adf"  # 0.2.0

Size = TypeVar("Size")


def sized(full: Size, tiny: Size) -> Size:
    return tiny if IS_TINY else full


def skip(reason: str) -> NoReturn:
    print(reason, file=sys.stderr)
    sys.exit(SKIPPED)


def need_libraries(**packages: str) -> None:
    """Each keyword is a module, and its value is the name that pip knows it by."""
    if lacking := [package for module, package in packages.items() if not find_spec(module)]:
        skip(f"This needs `pip install {' '.join(lacking)}`.")


def need_models(*names: str) -> None:
    """A full run fetches these from the hub. A tiny one fetches nothing, so they must be cached."""
    from huggingface_hub import try_to_load_from_cache

    for name in sized((), tiny=names):
        if not isinstance(try_to_load_from_cache(name, "model.safetensors"), str):
            skip(f"This needs `hf download {name}`.")


def need_sample(name: str, argument: int = 1) -> Path:
    """Give the path that is that argument of the script, or else `name` in $SDC_TEST_DATA."""
    if len(sys.argv) > argument:
        return Path(sys.argv[argument]).resolve()
    if not (folder := os.environ.get("SDC_TEST_DATA")) or not Path(folder, name).exists():
        skip(f"This needs real data. Give its path, or set SDC_TEST_DATA for {name or 'it'}.")
    return Path(folder, name).resolve()


@contextmanager
def earlier_release(revision: str = LAST_RELEASE) -> Iterator[Path]:
    """Give a folder for PYTHONPATH, in which `sdc` is that revision."""
    git = ["git", "archive", "--prefix=sdc/", revision]
    if (archive := subprocess.run(git, cwd=CHECKOUT, capture_output=True)).returncode:
        skip(f"This needs a git checkout whose history has {revision}.")
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["tar", "x"], input=archive.stdout, cwd=folder, check=True)
        yield Path(folder)
