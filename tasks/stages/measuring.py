"""Measure one trained run: in this process, or on a cluster's worker."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import torch
from joblib import cpu_count

from ..core.compute import ComputeSettings
from ..core.device import best_device
from ..core.display import Display
from ..core.remote import store_folder
from ..core.settings import ScoreSettings
from ..core.storage import Folder
from ..core.study import Study
from ..core.workspace import Workspace
from ..datasets.shards import Shards
from ..scoring.parts import RunScores, TrainedModel
from ..scoring.rivals import RunRivals
from ..scoring.splits import NotFinite
from ..scoring.study import scoring_of
from ..stored.trained import StoredRun
from ..training.store import RunStore

MOST_HERE, MOST_ON_A_CLUSTER = 4, 32  # runs at once; this machine holds the weights of each


class Measured(NamedTuple):
    scores: RunScores
    only_blocks: str | None


# It is told whether the run is pictured, and gives None if the model overflows.
Measure = Callable[[StoredRun, ScoreSettings, bool], Measured | None]


@contextmanager
def measuring(
    workspace: Workspace, shards: Shards, compute: ComputeSettings, display: Display
) -> Iterator[tuple[Measure, int]]:
    """Also gives the number of threads that should call it."""
    if not compute.address:
        torch.set_num_threads(1)  # runs are scored side by side, and sums keep one order
        here = partial(_measure, shards, best_device(compute.gpu is not False))
        yield here, min(compute.cpus or cpu_count(), MOST_HERE)
        return
    from .ray_session import Tasks, disconnect

    tasks = Tasks(replace(compute, workers=1), shards.scratch, display)
    where = RunStore(store_folder(workspace, compute)).share_shards(shards), tasks.device
    threads = min(compute.parallel_runs or tasks.slots, MOST_ON_A_CLUSTER)
    yield lambda *asked: tasks.start(_measure_there, *where, *asked)(), threads
    disconnect()


def _measure_there(
    folder: Folder, device: torch.device, stored: StoredRun, settings: ScoreSettings, pictured: bool
) -> Measured | None:
    from .ray_session import node_scratch

    shards = Shards(folder, node_scratch(), Study(stored.run.study).settings.Info)
    return _measure(shards, device, stored, settings, pictured)


def _measure(
    shards: Shards, device: torch.device, stored: StoredRun, settings: ScoreSettings, pictured: bool
) -> Measured | None:
    task, scoring = stored.run.open_task(shards, device), scoring_of(Study(stored.run.study))
    model = stored.open_model(task, device)
    untrained, groups = stored.open_untrained(task, device), scoring.number_groups(shards, "test")
    rivals = RunRivals(untrained, task, shards, scoring.salience, groups, stored.run.seed)
    try:
        scores = scoring.score(TrainedModel(model, task, shards, settings, pictured, rivals))
    except NotFinite:
        return None
    size = {"parameters": sum(x.numel() for x in model.parameters())}
    metrics = {split: own | size for split, own in scores.metrics.items()}
    return Measured(scores._replace(metrics=metrics), model.only_blocks)
