"""shards/<experiment> -> runs/<experiment>, training only what the run store lacks."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from joblib import cpu_count

from ..core.compute import ComputeSettings
from ..core.display import Display
from ..core.errors import SdcError
from ..core.remote import store_folder
from ..core.settings import Experiment, SettingError
from ..core.storage import LocalFolder
from ..core.workspace import Workspace
from ..datasets.shards import Shards, open_cases
from ..params.plugins import find_plugins
from ..training.loop import group_alike
from ..training.output import write_runs
from ..training.plan import place_runs, plan_runs
from ..training.records import Record, make_record
from ..training.rehearsal import rehearse
from ..training.runs import Hardware, Run, group_by
from ..training.store import RunStore
from ..training.worker import Job, Message, stopped
from .capacity import Request, cut_stacks, local_machine, needs_ray
from .live_curves import LiveCurves
from .local_workers import train_here, train_in_processes


@dataclass(frozen=True)
class Stores:
    """Workers write to the shared store. What this workspace already has counts as well."""

    local: RunStore
    shared: RunStore

    def read_run(self, key: str) -> tuple[Record, bytes] | None:
        return self.local.read_run(key) or self.shared.read_run(key)

    def lacking(self, runs: list[Run]) -> list[Run]:
        return [run for run in runs if self.read_run(run.key) is None]


def train(
    workspace: Workspace,
    experiment: Experiment,
    compute: ComputeSettings,
    folder: Path,
    display: Display,
    earlier: Hardware | None = None,
    debug: bool = False,
) -> None:
    """If the `earlier` kind of machine trained all that is asked for, its runs stay.

    Otherwise all come from the kind that `compute` gives, so that no mean mixes unlike runs.
    """
    stores = Stores(
        local=RunStore(LocalFolder(workspace.store)),
        shared=RunStore(store_folder(workspace, compute)),
    )
    plugins = find_plugins(workspace, experiment)
    with workspace.scratch(f"train-{experiment.name}") as scratch, _naming_the_section(experiment):
        cases = open_cases(workspace.shards(experiment.name), experiment, scratch)
        shards = {x.digest: x for x in cases.values()}  # two cases may train on the same data
        for each in shards.values():
            each.verify()
        planned = {k: plan_runs(experiment.on(x.info), k, plugins) for k, x in shards.items()}

        def runs_on(machine: Hardware) -> list[Run]:
            return [x for k, own in planned.items() for x in place_runs(own, shards[k], machine)]

        machine, pending = earlier, []
        if machine is None or stores.lacking(runs_on(machine)):
            machine = _find_machine(compute, scratch, display)
            pending = stores.lacking(runs_on(machine))
        runs = runs_on(machine)
        if earlier and pending and runs != runs_on(earlier):
            display.note(f"earlier runs trained on {earlier}, and are not mixed with {machine}")
        display.note(f"runs: {len(pending)} to train, {len(runs) - len(pending)} in the run store")
        workspace.ask_for(experiment.name, [x.key for x in runs])
        curves = LiveCurves(workspace.curves / experiment.name, runs)
        listener = _Listener(len(pending), curves, display)
        if pending:
            _fan_out(pending, shards, stores.shared, scratch, compute, listener, debug)
    write_runs(folder, _collect(runs, stores, listener), machine)


@contextmanager
def _naming_the_section(experiment: Experiment) -> Iterator[None]:
    """A task may find a setting wrong that only the data could prove so."""
    try:
        yield
    except SettingError as error:
        section = ("experiments", experiment.name, "train")
        raise error.as_input_error("params.yaml", section) from error


def _find_machine(compute: ComputeSettings, scratch: Path, display: Display) -> Hardware:
    if not compute.address or compute.gpu is False:
        return local_machine(compute)
    from .cluster import cluster_machine

    return cluster_machine(compute, scratch, display)


class _Listener:
    """Shows what the workers say, and keeps, by key, the errors of runs whose own code failed."""

    def __init__(self, count: int, curves: LiveCurves, display: Display) -> None:
        self.count, self.curves, self.display = count, curves, display
        self.shares_done, self.errors = dict[str, float](), dict[str, str]()

    def __call__(self, message: Message) -> None:
        if message.stopped:
            raise stopped(message.stopped)
        if message.failed:
            self.errors |= dict.fromkeys(message.keys, message.failed)
        for key in message.keys:
            self.curves.update(key, message.curves.get(key, []), message.ended)
        self.shares_done |= dict.fromkeys(message.keys, message.share_done)
        self.display.progress(f"{self.count} runs", sum(self.shares_done.values()), self.count)


def _fan_out(
    runs: list[Run],
    shards: dict[str, Shards],
    store: RunStore,
    scratch: Path,
    compute: ComputeSettings,
    listener: _Listener,
    debug: bool,
) -> None:
    for first, *_ in group_by(runs, lambda x: (x.shards_digest, x.variant, str(x.parameters))):
        if first.plugin:  # a fault is named before any worker starts
            rehearse(first, first.plugin, shards[first.shards_digest])
    cases = group_by(runs, lambda run: run.shards_digest)
    groups = [group for x in cases for group in group_alike(x, shards[x[0].shards_digest])]
    job = Job(
        shards={
            k: store.share_shards(x) if compute.address else x.folder for k, x in shards.items()
        },
        store=store,
        checkpoint_seconds=compute.checkpoint_seconds,
    )
    listener(Message((), 0.0))
    if needs_ray(compute) and not debug:
        from .cluster import run_on_ray

        # The runs' keys name the device, so Ray is held to it.
        compute = replace(compute, gpu=runs[0].hardware.device == "cuda")
        return run_on_ray(job, groups, compute, scratch, listener.display, listener)
    slots = 1 if debug else min(compute.cpus or cpu_count(), compute.parallel_runs or len(runs))
    stacks = cut_stacks(groups, Request(workers=1, gpus=0), slots)
    if min(slots, len(stacks)) == 1:
        return train_here(job, stacks, scratch, listener, debug)
    if len(stacks) == slots + 1 and not (compute.cpus or compute.parallel_runs):
        slots += 1  # or the last would train alone, beside idle cores
    return train_in_processes(job, stacks, slots, scratch, listener)


def _collect(
    runs: list[Run], stores: Stores, listener: _Listener
) -> Iterator[tuple[Record, bytes | None]]:
    errors = listener.errors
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
            listener.display.note(f"{run} {record.status}: {record.reason}")
        listener.curves.update(run.key, record.curve, ended=True)
        yield replace(record, variant=run.name), weights
