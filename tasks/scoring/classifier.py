"""Scoring for any study whose models have one query, and give logits over classes."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from ...models.shared.contract import AttentionModel
from ..core.results import Detail
from ..datasets.drawing import Drawing
from ..metrics.outcomes import OUTCOMES, by_class, outcome_shares
from ..training.task import Batch, Task
from .parts import Answer, Draw, Edit, RunScores, Tables, TrainedModel
from .splits import SplitScores, score_split

EXAMPLES_PER_OUTCOME = 3


def measure_classifier(
    trained: TrainedModel,
    draw: Draw | None = None,
    most_train: int | None = None,
) -> tuple[RunScores, pd.DataFrame]:
    """The shared metrics with the four outcomes, and also each test query's scores."""
    model, task, shards, *_ = trained
    splits = {
        x: score_split(
            model,
            task,
            shards,
            x,
            trained.kept * (x == "test"),
            most_train if x == "train" else None,
        )
        for x in shards.splits
    }
    metrics = {split: _means(scored) for split, scored in splits.items()}
    queries, maps, _ = splits["test"]
    tables: Tables = {Detail.CLASSES: by_class(queries)}
    if draw and trained.pictured:
        tables[Detail.GALLERY] = gallery(queries, maps, partial(draw, shards))
    return RunScores(metrics, maps, tables), queries


def answer(model: AttentionModel[Any, Any], task: Task, batch: Batch, edit: Edit | None) -> Answer:
    output = model(batch.inputs, edit and edit.as_override(1))
    judged = task.judge(batch, output)
    return Answer(
        said=judged.prediction[0].tolist(),
        expected=judged.label.tolist(),
        correct=bool(judged.correct[0, 0]),
        output=output._replace(prediction=output.prediction[:, None]),
        evidence=judged.evidence,
    )


def _means(scored: SplitScores) -> dict[str, float]:
    means = scored.means() | {str(k): x for k, x in outcome_shares(scored.queries).mean().items()}
    if means["excluded"] == means["n"]:  # there is no evidence to move the attention onto, or off
        means |= dict.fromkeys(("accuracy_oracle", "accuracy_masked"), math.nan)
    return means


def gallery(
    queries: pd.DataFrame, maps: pd.DataFrame, draw: Callable[[int], Drawing]
) -> pd.DataFrame:
    """The first examples of each outcome, never the best-looking."""
    shares = outcome_shares(queries.head(len(maps)))
    picks = {
        row: outcome
        for outcome in OUTCOMES
        for row in np.flatnonzero(shares[outcome] > 0.5)[:EXAMPLES_PER_OUTCOME]
    }
    examples = maps.iloc[list(picks)].drop(columns="grid")
    drawings = [draw(example) for example in examples["id"]]
    return examples.assign(
        outcome=list(picks.values()),
        png=pd.Series([x.png for x in drawings], examples.index, dtype=object),
        regions=pd.Series([x.regions_xywh.ravel() for x in drawings], examples.index, dtype=object),
    )
