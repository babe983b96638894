"""One run's scores."""

from typing import Any

import pandas as pd
import torch
from torch.utils.flop_counter import FlopCounterMode

from .....models.capsules.networks import CapsuleNetwork
from ....score import pictures
from ....score.baselines import leads_over_rivals
from ....score.parts import Measured, Subject, Tables
from ....shard.reader import Shards
from ....train.feed import in_order

OWN_METRICS = (*pictures.RIVAL_METRICS, "operations", "step_seconds")


@torch.no_grad()
def measure(subject: Subject) -> Measured:
    metrics, tables = pictures.measure_pictures(subject)
    model, task, shards, *_ = subject
    shown = task.collate("test", next(in_order(shards, "test", pictures.SHOWN))).inputs
    with FlopCounterMode(display=False) as counter:
        model.decode(model.encode(shown[:1]))
    metrics["test"]["operations"] = counter.get_total_flops()
    if subject.pictured and isinstance(model, CapsuleNetwork):
        redrawn = (255 * model.reconstruct(shown)).round().byte().cpu().numpy()
        tables["reconstructions"] = pd.DataFrame({"png": [*map(pictures.picture_png, redrawn)]})
    return Measured(metrics, tables)


def conclude(tables: Tables, shards: Shards) -> dict[str, Any]:
    return {"leads": leads_over_rivals(tables.get("queries"))}
