"""Measure a model on the validation split while it trains."""

import math
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import torch

from ...models.shared.contract import AttentionModel
from ..datasets.shards import Shards
from ..metrics.focus import focus_true, mass_on_evidence
from .feed import in_order
from .task import Batch, Task
from .worker_group import WorkerGroup


class Validation(NamedTuple):
    accuracy: float | None  # none if nothing was asked
    loss: float  # NaN if any output is not finite
    ft: float | None  # for the learning curves only: selection never reads evidence
    mass: float | None  # likewise
    queries: int


@torch.no_grad()
def validate(
    model: AttentionModel[Any, Any],
    task: Task,
    shards: Shards,
    group: WorkerGroup,
    split: str = "validation",
    limit: int | None = None,
) -> Validation:
    """The workers take the batches in turn, so that each example counts once."""
    group.adopt_buffers(model)
    model.eval()
    sums = np.zeros(7)
    batches = in_order(shards, split, task.evaluation_batch_size, limit)
    for rows in islice(batches, group.rank, None, group.size):
        sums += _sum_batch(model, task, task.collate(split, rows))
    totals = group.sum(torch.from_numpy(sums).to(next(model.parameters()).device))
    queries, loss, asked, correct, with_evidence, *focused = totals.tolist()
    accuracy = correct / asked if asked else None
    ft, mass = (x / with_evidence if with_evidence else None for x in focused)
    return Validation(accuracy, loss / queries, ft, mass, int(queries))


def _sum_batch(model: AttentionModel[Any, Any], task: Task, batch: Batch) -> list[float]:
    output = model(batch.inputs)
    real = output.valid.any(-1)  # [batch, queries]
    queries = real.sum().item()
    if not output.attention.isfinite().all():
        return [queries, math.nan, 0, 0, 0, 0, 0]
    judged = task.judge(batch, output)
    asked = real if judged.asked is None else judged.asked
    loss, correct = judged.loss[real].double().sum().item(), judged.correct[asked].double()
    maps = (output.attention, judged.evidence, output.valid)
    rows = [values[asked].cpu().numpy() for values in maps]
    ft, mass = focus_true(*rows), mass_on_evidence(*rows)
    known = int(correct.isfinite().sum()), correct.nansum().item()
    return [queries, loss, *known, *map(float, (np.isfinite(ft).sum(), *np.nansum([ft, mass], 1)))]
