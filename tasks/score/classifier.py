"""Scoring for any study whose models have one query, and give logits over classes."""

import math
from collections.abc import Callable
from typing import Any

import pandas as pd

from ...models.shared.contract import AttentionModel
from ..studies.interface import Batch, Task
from .breakdown import by_class, gallery, outcome_shares
from .drawing import Drawing
from .parts import Answer, Edit, Measured, Subject
from .run_scorer import Scored, score_split


def measure_classifier(
    subject: Subject, draw: Callable[[int], Drawing] | None = None, most_train: int | None = None
) -> tuple[Measured, pd.DataFrame]:
    """The shared metrics with the four outcomes, and also each test query's scores."""
    model, task, shards, *_ = subject
    splits = {
        x: score_split(
            model,
            task,
            shards,
            x,
            subject.kept * (x == "test"),
            most_train if x == "train" else None,
        )
        for x in shards.splits
    }
    metrics = {split: _means(scored) for split, scored in splits.items()}
    queries, maps, _ = splits["test"]
    tables = {"attention": maps, "classes": by_class(queries)}
    if draw and subject.pictured:
        tables["gallery"] = gallery(queries, maps, draw)
    return Measured(metrics, tables), queries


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


def _means(scored: Scored) -> dict[str, float]:
    means = scored.means() | {str(k): x for k, x in outcome_shares(scored.queries).mean().items()}
    if means["excluded"] == means["n"]:  # there is no evidence to move the attention onto, or off
        means |= dict.fromkeys(("accuracy_oracle", "accuracy_masked"), math.nan)
    return means
