"""Scoring for classifiers of whole pictures, whose segments are the cells of a grid.

Their shards have `evidence` for each row, and a `picture` for each test row.
"""

from collections.abc import Mapping

import numpy as np
import pandas as pd
import torch
from PIL import Image

from ..core.results import Detail
from ..datasets.drawing import Drawing, as_png, grid_regions
from ..datasets.settings import PictureInfo
from ..datasets.shards import Shards
from ..metrics.baselines import BLIND, COMPARED, score_blind
from ..training.feed import in_order
from .classifier import measure_classifier
from .parts import RunScores, Tables, TrainedModel

BLIND_METRICS = tuple(f"{blind}_{name}" for blind in BLIND for name in COMPARED)
TRAIN_PICTURES = 1000  # the training split is scored on so many
SHOWN = 8


def measure_pictures(trained: TrainedModel[PictureInfo]) -> RunScores:
    (metrics, maps, tables), queries = measure_classifier(trained, draw, TRAIN_PICTURES)
    shards = trained.shards
    if queries["ft"].notna().any():
        evidence = [
            rows["evidence"].copy() for rows in in_order(shards, "test", shards.size("test"))
        ]
        blind = score_blind(np.concatenate(evidence), shards.info.centre_prior)
        metrics["test"] |= {name: float(np.nanmean(x)) for name, x in blind.items()}
        add_test_scores(tables, blind)
    if trained.pictured:
        tables[Detail.EXAMPLES] = _first_examples(trained)
    return RunScores(metrics, maps, tables)


def add_test_scores(tables: Tables, scores: Mapping[str, np.ndarray]) -> None:
    """Each has a value for every test picture."""
    queries = tables[Detail.QUERIES]
    for name, values in scores.items():
        queries.loc[queries["split"] == "test", name] = values


def draw(shards: Shards[PictureInfo], example: int) -> Drawing:
    [picture] = shards.row("test", example)["picture"]
    x, y, width, height = shards.info.extent_xywh
    regions = grid_regions(*shards.info.grid) * [width, height, width, height]
    return Drawing(picture_png(picture), regions + np.array([x, y, 0, 0]))


def picture_png(pixels: np.ndarray) -> bytes:
    return as_png(Image.fromarray(pixels[..., 0] if pixels.shape[-1] == 1 else pixels))


@torch.no_grad()
def _first_examples(trained: TrainedModel[PictureInfo]) -> pd.DataFrame:
    rows = next(in_order(trained.shards, "test", SHOWN))
    batch = trained.task.collate("test", rows)
    output = trained.model(batch.inputs)
    columns = {
        "id": range(len(batch.label)),
        "png": [*map(picture_png, rows["picture"])],
        "label": rows["label"],
        "prediction": output.prediction.argmax(-1).tolist(),
        "attention": output.attention[:, 0].tolist(),
        "evidence": rows["evidence"].tolist(),
    }
    return pd.DataFrame(columns)
