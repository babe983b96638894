"""shards/<experiment> -> runs/<experiment>, training only what the run store lacks."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from ..compute import ComputeSettings
from ..display import Display
from ..errors import SdcError
from ..remote import store_folder
from ..settings import Experiment, SettingError
from ..shard.reader import Shards
from ..storage import LocalFolder
from ..workspace import Workspace
from .output import write_runs
from .records import Record, make_record
from .runs import Run, plan_runs
from .store import RunStore


@dataclass(frozen=True)
class Stores:
    """Workers write to the shared store. What this workspace already has counts as well."""

    local: RunStore
    shared: RunStore

    def read_run(self, key: str) -> tuple[Record, bytes] | None:
        return self.local.read_run(key) or self.shared.read_run(key)


def train(
    workspace: Workspace, experiment: Experiment, compute: ComputeSettings, display: Display
) -> None:
    stores = Stores(
        local=RunStore(LocalFolder(workspace.store)),
        shared=RunStore(store_folder(workspace, compute)),
    )
    with workspace.scratch(f"train-{experiment.name}") as scratch:
        shards = Shards(workspace.shards(experiment.name), scratch)
        shards.verify()
        runs = plan_runs(experiment, shards.digest)
        pending = [run for run in runs if stores.read_run(run.key) is None]
        display.note(f"runs: {len(pending)} to train, {len(runs) - len(pending)} in the run store")
        errors = {}
        if pending:
            groups = _group_for_stacking(experiment, pending, shards)
            errors = _fan_out(groups, shards, stores.shared, scratch, compute, display)
    write_runs(workspace.runs(experiment.name), _collect(runs, stores, errors, display))


def _group_for_stacking(experiment: Experiment, runs: list[Run], shards: Shards) -> list[list[Run]]:
    """It opens each task, so a setting that does not suit the data is caught before Ray starts."""
    from .loop import group_alike

    try:
        return group_alike(runs, shards)
    except SettingError as error:
        section = ("experiments", experiment.name, "train")
        raise error.as_input_error("params.yaml", section) from error


def _fan_out(
    groups: list[list[Run]],
    shards: Shards,
    store: RunStore,
    scratch: Path,
    compute: ComputeSettings,
    display: Display,
) -> dict[str, str]:
    from .cluster import run_on_ray
    from .worker import Job

    folder = store.share_shards(shards) if compute.address else shards.folder
    job = Job(groups=groups, shards=folder, store=store, compute=compute)
    return run_on_ray(job, scratch, display)


def _collect(
    runs: list[Run], stores: Stores, errors: dict[str, str], display: Display
) -> Iterator[tuple[Record, bytes | None]]:
    for run in runs:
        if stored := stores.read_run(run.key):
            record, weights = stored
        elif run.key in errors:  # kept out of the store, so that it is tried again
            record, weights = make_record(run, "failed", errors[run.key]), None
        else:
            raise SdcError(
                f"{stores.shared.folder} lacks {run}: it was cut short, or went elsewhere."
            )
        if record.status != "ok":
            display.note(f"{run} {record.status}: {record.reason}")
        yield record, weights
