"""What capsules add to a picture classifier's scores: their cost, and their reconstructions."""

import numpy as np
import pandas as pd
import torch
from scipy.ndimage import uniform_filter
from torch.utils.flop_counter import FlopCounterMode

from ....models.capsules.networks import CapsuleNetwork
from ...core.results import Detail
from ...datasets.shards import Columns, Shards
from ...scoring import pictures
from ...scoring.parts import RunScores, TrainedModel
from ...scoring.rivals import Salience
from ...scoring.study import Scoring
from ...training.feed import in_order
from .data import FIELD, place_centres
from .settings import Info

DESCRIPTIONS = {
    "CapsNet": "routing by agreement",
    "AA-Caps": "one pass of self-attention, in our reconstruction of its layers",
    "CapsNet-flat": "CapsNet with flat couplings",
    "CNN": "the same stem under two dense layers",
}
OWN_METRICS = (*pictures.BLIND_METRICS, "operations", "step_seconds")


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


def salience(rows: Columns, shards: Shards[Info]) -> list[np.ndarray]:
    grey = rows["picture"].mean(-1, dtype=np.float32)
    down, across = map(place_centres, grey.shape[1:])
    orders = []
    for side in (FIELD, FIELD // 2 + 1):
        mean, square = (
            uniform_filter(x, side, axes=(1, 2))[:, down[:, None], across].reshape(len(grey), -1)
            for x in (grey, np.square(grey))
        )
        orders += [mean, square - np.square(mean)]
    return orders


SCORING = Scoring(
    draw=pictures.draw,
    measure=measure,
    metrics=OWN_METRICS,
    salience=Salience(
        "the brightness and the contrast of all that a place sees, and of its middle",
        salience,
    ),
    descriptions=DESCRIPTIONS,
)
