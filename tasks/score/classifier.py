"""Scoring for any study whose models have one query, and give logits over classes."""

from collections.abc import Callable
from typing import Any

import pandas as pd

from ...models.shared.contract import AttentionModel
from ..studies.interface import Batch, Task
from .breakdown import by_class, gallery, outcome_shares
from .drawing import Drawing
from .parts import Answer, Edit, Measured, Subject
from .run_scorer import score_split


def measure_classifier(
    subject: Subject, draw: Callable[[int], Drawing]
) -> tuple[Measured, pd.DataFrame]:
    """The shared metrics with the four outcomes, and also each test query's scores."""
    model, task, shards, *_ = subject
    splits = {
        x: score_split(model, task, shards, x, subject.kept * (x == "test")) for x in shards.splits
    }
    metrics = {
        split: scored.means()
        | {str(k): x for k, x in outcome_shares(scored.queries).mean().items()}
        for split, scored in splits.items()
    }
    queries, maps, _ = splits["test"]
    tables = {"attention": maps, "classes": by_class(queries)}
    if subject.pictured:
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
