"""shards/<experiment> -> runs/<experiment>, training only what the run store lacks."""

from collections.abc import Iterator
from pathlib import Path

from ..compute import ComputeSettings
from ..display import Display
from ..errors import SdcError
from ..settings import Experiment, SettingError
from ..shard.reader import Shards
from ..studies import STUDIES
from ..workspace import Workspace
from .output import write_runs
from .records import Record, make_record
from .runs import Run, plan_runs
from .store import RunStore


def train(
    workspace: Workspace, experiment: Experiment, compute: ComputeSettings, display: Display
) -> None:
    location = compute.store if "://" in compute.store else workspace.root / compute.store
    store = RunStore(location)
    with workspace.scratch(f"train-{experiment.name}") as scratch:
        shards = Shards(workspace.shards(experiment.name), scratch)
        shards.verify()
        runs = plan_runs(experiment, shards.digest)
        pending = [run for run in runs if store.read_run(run.key) is None]
        display.note(f"runs: {len(pending)} to train, {len(runs) - len(pending)} in the run store")
        errors = {}
        if pending:
            _check_against_data(experiment, pending[0], shards)
            errors = _fan_out(pending, shards, store, scratch, compute, display)
    write_runs(workspace.runs(experiment.name), _collect(runs, store, errors, display))


def _check_against_data(experiment: Experiment, run: Run, shards: Shards) -> None:
    """Catch a setting that does not suit the data once, before Ray starts."""
    import torch

    try:
        STUDIES[run.study].training.open_task(run, shards, torch.device("cpu"))
    except SettingError as error:
        section = ("experiments", experiment.name, "train")
        raise error.as_input_error("params.yaml", section) from error


def _fan_out(
    runs: list[Run],
    shards: Shards,
    store: RunStore,
    scratch: Path,
    compute: ComputeSettings,
    display: Display,
) -> dict[str, str]:
    from .cluster import Job, run_on_ray

    shares_done = [0.0] * len(runs)

    def on_progress(index: int, share_done: float) -> None:
        shares_done[index] = share_done
        display.progress(f"{len(runs)} runs", sum(shares_done), len(runs))

    on_progress(0, 0.0)
    job = Job(
        runs=runs, shards=shards.folder, store=store.location, scratch=scratch, compute=compute
    )
    return run_on_ray(job, on_progress)


def _collect(
    runs: list[Run], store: RunStore, errors: dict[str, str], display: Display
) -> Iterator[tuple[Record, bytes | None]]:
    for run in runs:
        if run.key in errors:  # kept out of the store, so that it is tried again
            record, weights = make_record(run, "failed", errors[run.key]), None
        elif stored := store.read_run(run.key):
            record, weights = stored
        else:
            raise SdcError(f"{store.location} lacks {run}, which was interrupted. Run again.")
        if record.status != "ok":
            display.note(f"{run} {record.status}: {record.reason}")
        yield record, weights
