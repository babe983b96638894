"""shards/<experiment> -> runs/<experiment>, training only what the run store lacks."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from ..compute import ComputeSettings
from ..display import Display
from ..errors import SdcError
from ..plugins.find import find_plugins
from ..remote import store_folder
from ..settings import Experiment, SettingError
from ..shard.reader import Shards, open_cases
from ..storage import LocalFolder
from ..workspace import Workspace
from .output import write_runs
from .records import Record, make_record
from .runs import Run, group_by, plan_runs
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
    plugins = find_plugins(workspace, experiment)
    with workspace.scratch(f"train-{experiment.name}") as scratch:
        cases = open_cases(workspace, experiment, scratch)
        shards = {x.digest: x for x in cases.values()}  # two cases may come to the same data
        for each in shards.values():
            each.verify()
        runs = [run for digest in shards for run in plan_runs(experiment, digest, plugins)]
        pending = [run for run in runs if stores.read_run(run.key) is None]
        display.note(f"runs: {len(pending)} to train, {len(runs) - len(pending)} in the run store")
        errors = {}
        if pending:
            groups = _group_for_stacking(experiment, pending, shards)
            errors = _fan_out(groups, shards, stores.shared, scratch, compute, display)
    write_runs(workspace.runs(experiment.name), _collect(runs, stores, errors, display))


def _group_for_stacking(
    experiment: Experiment, runs: list[Run], shards: dict[str, Shards]
) -> list[list[Run]]:
    """It opens each task, so a bad plug-in or setting is caught before Ray starts."""
    from ..plugins.checks import rehearse
    from .loop import group_alike

    try:
        for first, *_ in group_by(runs, lambda run: (run.shards_digest, run.variant)):
            if first.plugin:
                rehearse(first, first.plugin, shards[first.shards_digest])
        cases = group_by(runs, lambda run: run.shards_digest)
        return [group for x in cases for group in group_alike(x, shards[x[0].shards_digest])]
    except SettingError as error:
        section = ("experiments", experiment.name, "train")
        raise error.as_input_error("params.yaml", section) from error


def _fan_out(
    groups: list[list[Run]],
    shards: dict[str, Shards],
    store: RunStore,
    scratch: Path,
    compute: ComputeSettings,
    display: Display,
) -> dict[str, str]:
    from .cluster import run_on_ray
    from .worker import Job

    folders = {k: store.share_shards(x) if compute.address else x.folder for k, x in shards.items()}
    job = Job(groups=groups, shards=folders, store=store, compute=compute)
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
