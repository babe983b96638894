"""Time the train stage on a search of 40 small runs, pinned to one core and then to two (Linux)."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from common import publish
from needs import sized, skip

from sdc.flows.new_workspace import create_workspace
from sdc.tasks.core.workspace import Workspace

PARAMS = """\
sources: {gaussians: {}}
experiments:
  search:
    study: mosaic
    data: {path: data/gaussians}
    train:
      variants: [SM-0, SM-2, SpMax-2, SSM-2]
      seeds: [0, 1, 2, 3, 4]
      lr: [0.001, 0.003]
      epochs: EPOCHS
    score: {}
compute: {gpu: false, cpus: CPUS}
"""


def stage(workspace: Workspace, *words: str) -> None:
    command = [sys.executable, "-m", "sdc", "stage", *words]
    subprocess.run(command, cwd=workspace.root, check=True, stdout=subprocess.DEVNULL)


def seconds_on(workspace: Workspace, cores: list[int]) -> float:
    """From the stage's start to its end, the workers' start included."""
    os.sched_setaffinity(0, cores)
    params = PARAMS.replace("EPOCHS", sized("200", tiny="1"))
    workspace.params.write_text(params.replace("CPUS", str(len(cores))))
    stage(workspace, "download", "gaussians")
    stage(workspace, "shard", "search")
    shutil.rmtree(workspace.store, ignore_errors=True)
    started = time.monotonic()
    stage(workspace, "train", "search")
    return time.monotonic() - started


if __name__ == "__main__":
    available = sorted(os.sched_getaffinity(0))
    if len(available) < 2:
        skip("This needs two cores.")
    with tempfile.TemporaryDirectory() as folder:
        search = create_workspace(Path(folder))
        one, two = (seconds_on(search, available[:count]) for count in (1, 2))
    publish("scaling", {"one_core_seconds": one, "two_core_seconds": two, "speed_up": one / two})
