"""Scoring for any study whose models have one query, and give logits over classes."""

import math
from functools import partial
from typing import Any

import pandas as pd

from ...models.shared.contract import AttentionModel
from ..core.results import Detail
from ..metrics.outcomes import OUTCOMES, outcome_shares
from ..training.task import Batch, Task
from .gallery import gallery
from .parts import Answer, Draw, Edit, RunScores, Tables, TrainedModel
from .splits import SplitScores, of_every_split, score_split


def measure_classifier(
    trained: TrainedModel,
    draw: Draw | None = None,
    most_train: int | None = None,
) -> tuple[RunScores, pd.DataFrame]:
    """The shared metrics with the four outcomes, and also each test query's scores."""
    model, task, shards, *_ = trained
    splits = {}
    for split in shards.splits:
        keep, limit = trained.kept * (split == "test"), most_train if split == "train" else None
        splits[split] = _with_outcomes(
            score_split(model, task, shards, split, keep, limit, trained.rivals)
        )
    metrics = {split: _means(scored) for split, scored in splits.items()}
    queries, maps, _ = splits["test"]
    tables: Tables = {
        Detail.QUERIES: of_every_split({k: x.every_query() for k, x in splits.items()}),
        Detail.CLASSES: queries[["id", "label", "accuracy", "ft", "mass"]],
    }
    if draw:
        tables[Detail.GALLERY] = gallery(maps, queries["accuracy"], partial(draw, shards))
    return RunScores(metrics, maps, tables), queries


def answer(model: AttentionModel[Any, Any], task: Task, batch: Batch, edit: Edit | None) -> Answer:
    output = model.decode(model.encode(batch.inputs), edit and edit.as_override(1))
    judged = task.judge(batch, output)
    return Answer(
        said=judged.prediction[0].tolist(),
        expected=judged.label.tolist(),
        correct=bool(judged.correct[0, 0]),
        output=output._replace(prediction=output.prediction[:, None]),
        evidence=judged.evidence,
    )


def _with_outcomes(scored: SplitScores) -> SplitScores:
    return scored._replace(queries=scored.queries.join(outcome_shares(scored.queries)))


def _means(scored: SplitScores) -> dict[str, float]:
    means = scored.means() | {name: float(scored.queries[name].mean()) for name in OUTCOMES}
    if means["excluded"] == means["n"]:  # there is no evidence to move the attention onto, or off
        means |= dict.fromkeys(("accuracy_oracle", "accuracy_masked"), math.nan)
    return means
