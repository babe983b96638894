"""`sdc.load`: a trained model and its test data, for a notebook."""

import tempfile
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from ...models.shared.contract import AttentionModel, Output
from ..core.errors import InputError, unknown
from ..core.results import out_of_date
from ..core.settings import Case, Experiment
from ..core.study import Study
from ..core.workspace import Workspace
from ..datasets.shards import Shards
from ..params.load import load_params
from ..training.feed import in_order
from ..training.records import Record
from ..training.task import Judgement
from .origin import Origins, OutOfDateWarning
from .trained import TrainedRuns


class Examples(NamedTuple):
    inputs: Any  # as the model takes them
    label: Tensor  # [examples], or [examples, queries] for captions
    evidence: Tensor  # [examples, queries, segments]
    classes: list[str]
    judge: Callable[[Output], Judgement]  # for `sdc.score`


class Trained(NamedTuple):
    model: AttentionModel[Any, Any]  # on the CPU, in evaluation mode
    test: Examples


def load(
    experiment: str,
    variant: str | None = None,
    seed: int | None = None,
    *,
    at: float | None = None,
    examples: int | None = None,
    workspace: str | Path = ".",
) -> Trained:
    """The run that the search chose, by default of the first variant and seed.

    `at` picks a value of a sweep, and `examples` keeps only the first so many.
    """
    if examples is not None and examples < 1:
        raise InputError(f"examples: must be 1 or more, not {examples}.")
    with open_runs(Workspace.find(workspace), experiment, at) as (runs, notice), torch.no_grad():
        if notice:
            warnings.warn(notice, OutOfDateWarning, stacklevel=2)
        record = choose_run(runs.records, variant, seed)
        task = runs.open_task(record)
        model = runs.open_model(record, task)
        rows = {name: column[:examples] for name, column in runs.shards.columns("test").items()}
        batch = task.collate("test", rows)
        pieces = in_order(runs.shards, "test", task.evaluation_batch_size, len(batch.label))
        batches = (task.collate("test", piece) for piece in pieces)
        parts = [task.judge(x, model(x.inputs)).evidence for x in batches]
    segments = max(x.shape[-1] for x in parts)  # a batch of graphs is only as wide as it needs
    evidence = torch.cat([pad(part, (0, segments - part.shape[-1])) for part in parts])
    classes, judge = [*runs.shards.info.classes], partial(task.judge, batch)
    return Trained(model, Examples(batch.inputs, batch.label, evidence, classes, judge))


@contextmanager
def open_runs(
    workspace: Workspace, name: str, at: float | None = None
) -> Iterator[tuple[TrainedRuns, str]]:
    """The runs, and if they are out of date, a notice that says why."""
    params = load_params(workspace)
    experiment = params.experiment(name)
    if not workspace.runs(name).exists():
        raise InputError(f"{name} has no trained runs here. `sdc run {name}` makes them.")
    changes = Origins(workspace, params).model_changes(name)
    folder = workspace.shards(name) / _choose_case(experiment, at).name
    with tempfile.TemporaryDirectory(prefix="sdc-") as scratch:
        shards = Shards(folder, Path(scratch), Study(experiment.study).settings.Info)
        runs = TrainedRuns(workspace, experiment, shards)
        yield runs, out_of_date(name, changes) if changes else ""


def choose_run(records: list[Record], variant: str | None, seed: int | None) -> Record:
    variants = [record.variant for record in records]
    if variant is not None and variant not in variants:
        raise InputError(unknown("variant", variant, variants))
    found = [record for record in records if variant in (None, record.variant)]
    if seed is not None and seed not in (seeds := dict.fromkeys(x.seed for x in found)):
        raise InputError(f"no run has seed {seed!r}. Choose from: {', '.join(map(str, seeds))}.")
    found = [record for record in found if seed in (None, record.seed)]
    record = next((record for record in found if record.status == "ok"), found[0])
    if record.status != "ok":
        raise InputError(f"{record.variant} (seed {record.seed}) {record.status}: {record.reason}.")
    return record


def _choose_case(experiment: Experiment, at: float | None) -> Case:
    for case in experiment.cases:
        if case.value == at:
            return case
    if not experiment.sweep:
        raise InputError(f"{experiment.name} is no sweep, so it takes no `at`.")
    values = ", ".join(str(case.value) for case in experiment.sweep)
    raise InputError(f"{experiment.name} sweeps {experiment.sweep[0].swept}. Give `at`: {values}.")
