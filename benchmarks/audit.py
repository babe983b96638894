"""The time of an audit of pictures, beside that of the last release (Linux).

`python benchmarks/audit.py path/to/pets`, on an idle machine. It fetches ViT-tiny.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from needs import earlier_release, need_models, need_sample, sized

TINY = "timm/vit_tiny_patch16_224.augreg_in21k_ft_in1k"
PETS, FEW = sized(160, tiny=4), sized(16, tiny=4)
QUICK = sized((), tiny=("--maps", "last"))

# Either release runs this, on one thread. A plain pass is timm's own, four pictures at a time.
IN_PASSES = """
import collections, importlib.util, json, sys, tempfile, time
import sdc, timm, torch

name, pets, count = sys.argv[1], sys.argv[2], int(sys.argv[3])
audit, spent = sdc.audit, collections.Counter()
if importlib.util.find_spec("sdc.tasks.audit.worker"):
    from sdc.tasks.audit.worker import Worker

    def do(worker, piece, untimed=Worker.do):
        started, found = time.process_time(), untimed(worker, piece)
        kind = type(piece).__name__ + ", untrained" * (getattr(piece, "seed", None) is not None)
        spent[kind] += time.process_time() - started
        return found

    Worker.do = do

@torch.no_grad()
def plain_pass(module=timm.create_model(name.removeprefix("timm/")).eval()):
    started = time.process_time()
    for pixels in torch.randn(count, 3, 224, 224).split(4):
        module(pixels)
    return time.process_time() - started

before, started = plain_pass(), time.process_time()
with tempfile.TemporaryDirectory() as out:
    audit(name, pets, limit=count, out=out)
whole = time.process_time() - started
unit = min(before, plain_pass())
spent["all else"] = whole - spent.total()
parts = {kind: round(x / unit, 1) for kind, x in spent.most_common()}
print(json.dumps({"passes": round(whole / unit, 1), "seconds": round(whole, 1), "of which": parts}))
"""


def python(*arguments: object, release: Path | None = None, threads: int = 2) -> tuple[float, str]:
    """Give the seconds by the clock that a process takes on two cores, and what it prints."""
    env = os.environ | {"OMP_NUM_THREADS": str(threads)}
    env |= {"PYTHONPATH": str(release)} if release else {}
    started = time.perf_counter()
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, *map(str, arguments)]
        printed = subprocess.check_output(command, cwd=folder, env=env, text=True)
    return round(time.perf_counter() - started, 1), printed


def against_release(release: Path, command: Sequence[object]) -> dict[str, float]:
    now, before = (python("-m", "sdc", *command, release=x)[0] for x in (None, release))
    return {"seconds": now, "last release": before, "ratio": round(now / before, 2)}


def keep_to_two_cores() -> None:
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])


@contextmanager
def one_core_busy() -> Iterator[None]:
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as other:
        try:
            yield
        finally:
            other.kill()


def beside_another_program(pets: Path) -> dict[str, float]:
    command = "-m", "sdc", "audit", TINY, "--data", pets, "--examples", FEW, *QUICK
    with one_core_busy():
        usual, alone = (python(*command, threads=x)[0] for x in (2, 1))
    return {"seconds": usual, "on one thread": alone, "ratio": round(usual / alone, 2)}


def explaining(pets: Path) -> dict[str, float]:
    commands = (
        ("-m", "sdc", "explain", TINY, min(pets.rglob("*.jpg"))),
        ("-c", "import torch, timm"),
    )
    ours, imports = (min(python(*x)[0] for _ in range(sized(3, tiny=1))) for x in commands)
    return {"seconds": ours, "imports": imports, "ratio": round(ours / imports, 2)}


if __name__ == "__main__":
    from common import publish

    pets, figures = need_sample("pets"), dict[str, Any]()
    need_models(TINY)
    keep_to_two_cores()
    with earlier_release() as last:
        for title, release in {"on one thread": None, "the last release, likewise": last}.items():
            _, printed = python("-c", IN_PASSES, TINY, pets, PETS, release=release, threads=1)
            figures[title] = json.loads(printed)
        command = "audit", TINY, "--data", pets, "--examples", PETS, *QUICK
        figures["the command, on two cores"] = against_release(last, command)
    figures["with one core busy"] = beside_another_program(pets)
    figures["sdc explain"] = explaining(pets)
    publish("audit", figures)
