"""What pooling adds to a picture classifier's scores: parts, similarities and paired gains."""

from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from ....models.pooling.aggregators import NetVLAD
from ....models.pooling.poolings import Pooling
from ...core.results import Detail
from ...datasets.shards import Shards
from ...metrics.comparisons import by_variant, significance
from ...metrics.intervals import balanced
from ...scoring.parts import RunScores, Tables, TrainedModel
from ...scoring.pictures import BLIND_METRICS, add_test_scores, draw, measure_pictures
from ...scoring.rivals import OF_PICTURES
from ...scoring.study import Scoring
from ...training.feed import in_order
from .settings import PLAIN, Info

SIMILARITIES = ("within", "between", "within_flat", "between_flat")
DESCRIPTIONS = {
    "Average": "the mean feature",
    "Attention": "the attention module's own class scores",
    "NetBoW": "a soft histogram of visual words",
    "Att-NetBoW": "that histogram, weighted by attention",
    "NetVLAD": "the sum of the residuals from each word",
    "Att-NetVLAD": "that sum, weighted by attention",
}
OWN_METRICS = ("class_accuracy", *BLIND_METRICS, *SIMILARITIES)


class Similarity:
    """The mean cosine of pairs within and between classes, from each class's sum of vectors."""

    def __init__(self, classes: int, size: int) -> None:
        self.sums, self.counts = torch.zeros(classes, size).double(), torch.zeros(classes).double()
        self.squares = 0.0

    def add(self, units: Tensor, labels: Tensor) -> None:
        self.sums.index_add_(0, labels.cpu(), units.cpu().double())
        self.counts += labels.cpu().bincount(minlength=len(self.counts))
        self.squares += units.double().square().sum().item()

    def means(self) -> tuple[float, float]:
        alike, every = self.sums.square().sum(), self.sums.sum(0).square().sum()
        pairs, count = self.counts.square().sum(), self.counts.sum()
        within = (alike - self.squares) / (pairs - count) if pairs > count else np.nan
        return float(within), float(
            (every - alike) / (count**2 - pairs) if count**2 > pairs else np.nan
        )


@torch.no_grad()
def measure(trained: TrainedModel[Info]) -> RunScores:
    metrics, maps, tables = measure_pictures(trained)
    by_class = balanced(*(tables[Detail.CLASSES][x].to_numpy() for x in ("accuracy", "label")))
    metrics["test"]["class_accuracy"] = by_class.mean()
    add_test_scores(tables, {"class_accuracy": by_class})
    model, task, shards, *_ = trained
    aggregator = model.pooling.aggregator if isinstance(model.pooling, Pooling) else None
    vlad = aggregator if isinstance(aggregator, NetVLAD) else None
    own, flat = (Similarity(len(shards.info.classes), vlad.size if vlad else 0) for _ in "ab")
    weights, cells = [], []
    for rows in in_order(shards, "test", task.evaluation_batch_size):
        batch = task.collate("test", rows)
        regions = model.encode(batch.inputs)
        attention = model.decode(regions).attention[:, 0]
        weights.append(np.take_along_axis(attention.cpu().numpy(), rows["parts"], 1))
        cells.append(rows["parts"].copy())
        if vlad:
            own.add(vlad(regions, attention), batch.label)
            flat.add(vlad(regions, torch.ones_like(attention)), batch.label)
    if vlad:
        metrics["test"] |= dict(zip(SIMILARITIES, (*own.means(), *flat.means()), strict=True))
    tables[Detail.PARTS] = by_part(np.concatenate(weights), np.concatenate(cells), shards.info)
    return RunScores(metrics, maps, tables)


def by_part(weights: np.ndarray, cells: np.ndarray, info: Info) -> pd.DataFrame:
    """The weight on the cell of each part that a picture shows. Both are [pictures, parts]."""
    prior, names, seen = np.array(info.centre_prior), np.array(info.parts, str), cells >= 0
    example, part = np.nonzero(seen)
    sightings = pd.DataFrame({"id": example, "part": names[part], "mass": weights[seen]})
    centre = prior[cells[seen]] if prior.any() else np.nan
    return sightings.assign(mass_chance=1 / len(prior), centre_chance=centre)


def conclude(runs: pd.DataFrame, tables: Tables, shards: Shards[Info]) -> dict[str, Any]:
    accuracy = by_variant(runs.query("split == 'test'"), "accuracy", tables.get(Detail.QUERIES))
    pairs = {k: x for k, x in PLAIN.items() if k in accuracy and x in accuracy}
    gains = {f"{own} less {plain}": accuracy[own] - accuracy[plain] for own, plain in pairs.items()}
    return {"gains": significance(gains)}


SCORING = Scoring(
    draw=draw,
    salience=OF_PICTURES,
    measure=measure,
    metrics=OWN_METRICS,
    conclude=conclude,
    descriptions=DESCRIPTIONS,
)
