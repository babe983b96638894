"""The runs that an experiment asks for."""

import dataclasses
import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ..core.fingerprint import Code, Fingerprint
from ..core.plugins import Parts, Plugin
from ..core.settings import Experiment, TrainSettings, Value, method_of
from ..core.study import Study
from ..datasets.shards import Shards
from .runs import Hardware, Run


def training_fingerprint(study: str, code: Code) -> Fingerprint:
    """Of all that a worker runs."""
    package = Study(study).package
    return code.fingerprint(f"{__package__}.worker", f"{package}.settings", f"{package}.training")


def search(
    settings: TrainSettings, plugins: Mapping[str, Plugin]
) -> Iterator[tuple[str, int, dict[str, float], dict[str, Value]]]:
    """Each variant and seed, with each choice of its searched settings and of its parameters."""
    for variant in settings.variants:
        hyper = {name: getattr(settings, name) for name in settings.searched_by(variant)}
        parts = plugins[variant].load()[method_of(variant)] if variant in plugins else Parts()
        declared = {x.name for x in parts.declared}
        own = {k: x for k, x in (settings.parameters or {}).items() if k in declared}
        for parameters in _choices(own):
            for seed, searched in itertools.product(settings.seeds, _choices(hyper)):
                yield variant, seed, searched, parameters


def _choices(lists: Mapping[str, Sequence[Any]]) -> list[dict[str, Any]]:
    return [dict(zip(lists, x, strict=True)) for x in itertools.product(*lists.values())]


def plan_runs(
    experiment: Experiment, shards_digest: str, plugins: Mapping[str, Plugin] | None = None
) -> list[Run]:
    """`plugins` gives the one behind each variant that is not built in."""
    code, runs = training_fingerprint(experiment.study, Code()), []
    for variant, seed, hyper, parameters in search(experiment.train, plugins or {}):
        plugin = (plugins or {}).get(variant)
        run = Run(
            study=experiment.study,
            variant=variant,
            seed=seed,
            hyper=hyper,
            settings=experiment.train,
            shards_digest=shards_digest,
            code_digest=f"{code}.{plugin.package_digest}+{plugin.digest}" if plugin else str(code),
            plugin=plugin,
            parameters=parameters,
        )
        runs.append(run)
    return runs


def place_runs(runs: Sequence[Run], shards: Shards[Any], machine: Hardware) -> list[Run]:
    """Give each run as much of the machine, with its default precision, as changes its numbers."""
    examples = {run.variant: run for run in runs}
    hardware = {variant: _hardware(run, shards, machine) for variant, run in examples.items()}
    return [dataclasses.replace(run, hardware=hardware[run.variant]) for run in runs]


def _hardware(run: Run, shards: Shards[Any], machine: Hardware) -> Hardware:
    import torch

    task, alone = run.open_task(shards, torch.device("cpu")), machine.workers == 1
    half = (
        machine.precision == "bfloat16" if run.settings.bfloat16 is None else run.settings.bfloat16
    )
    # A user's code may do anything with its batch.
    splits_matter = not alone and (bool(run.plugin) or task.has_batch_statistics())
    return Hardware(
        device=machine.device,
        precision="bfloat16" if half and not (task.stackable and alone) else "float32",
        workers=machine.workers if splits_matter else 1,
    )
