"""Measure a model on the validation split while it trains."""

import math
from typing import Any, NamedTuple

import numpy as np
import torch

from ...models.shared.contract import AttentionModel
from ..score.focus import focus_true
from ..shard.reader import Shards
from ..studies.interface import Task
from .feed import in_order


class Validation(NamedTuple):
    accuracy: float
    loss: float  # NaN if any output is not finite
    ft: float | None  # for the learning curves only: selection never reads evidence


@torch.no_grad()
def validate(model: AttentionModel[Any, Any], task: Task, shards: Shards) -> Validation:
    model.eval()
    queries = correct = loss = focused = with_evidence = 0.0
    for rows in in_order(shards, "validation", task.evaluation_batch_size):
        batch = task.collate("validation", rows)
        output = model(batch.inputs)
        if not output.attention.isfinite().all():
            return Validation(math.nan, math.nan, None)
        judged = task.judge(batch, output)
        real = output.valid.any(-1)  # [batch, queries]
        queries += real.sum().item()
        correct += judged.correct[real].double().sum().item()
        loss += judged.loss[real].double().sum().item()
        maps = (output.attention, judged.evidence, output.valid)
        ft = focus_true(*(values[real].cpu().numpy() for values in maps))
        focused += float(np.nansum(ft))
        with_evidence += int(np.isfinite(ft).sum())
    ft = focused / with_evidence if with_evidence else None
    return Validation(correct / queries, loss / queries, ft)
