"""What capsules add to a picture classifier's scores: their cost, and their reconstructions."""

from typing import Any

import pandas as pd
import torch
from torch.utils.flop_counter import FlopCounterMode

from ....models.capsules.networks import CapsuleNetwork
from ...core.results import Detail
from ...datasets.shards import Shards
from ...metrics.rivals import leads_over_rivals
from ...scoring import pictures
from ...scoring.parts import RunScores, Tables, TrainedModel
from ...scoring.study import Scoring
from ...training.feed import in_order
from .settings import Info

DESCRIPTIONS = {
    "CapsNet": "routing by agreement",
    "AA-Caps": "one pass of self-attention, in our reconstruction of its layers",
    "CapsNet-flat": "CapsNet with flat couplings",
    "CNN": "the same stem under two dense layers",
}
OWN_METRICS = (*pictures.RIVAL_METRICS, "operations", "step_seconds")


@torch.no_grad()
def measure(trained: TrainedModel[Info]) -> RunScores:
    metrics, maps, tables = pictures.measure_pictures(trained)
    model, task, shards, *_ = trained
    shown = task.collate("test", next(in_order(shards, "test", pictures.SHOWN))).inputs
    with FlopCounterMode(display=False) as counter:
        model.decode(model.encode(shown[:1]))
    metrics["test"]["operations"] = counter.get_total_flops()
    if trained.pictured and isinstance(model, CapsuleNetwork):
        redrawn = (255 * model.reconstruct(shown)).round().byte().cpu().numpy()
        tables[Detail.RECONSTRUCTIONS] = pd.DataFrame(
            {"png": [*map(pictures.picture_png, redrawn)]}
        )
    return RunScores(metrics, maps, tables)


def conclude(runs: pd.DataFrame, tables: Tables, shards: Shards[Info]) -> dict[str, Any]:
    return {"leads": leads_over_rivals(tables.get(Detail.QUERIES))}


SCORING = Scoring(
    draw=pictures.draw,
    measure=measure,
    metrics=OWN_METRICS,
    conclude=conclude,
    descriptions=DESCRIPTIONS,
)
