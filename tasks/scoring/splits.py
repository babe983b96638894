"""Score one trained model on one split."""

from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch

from ...models.shared.contract import AttentionModel, Output
from ..datasets.shards import Columns, Shards, count_rows
from ..metrics.interventions import (
    COSTS,
    INTERVENTIONS,
    REMOVALS,
    can_leave_the_evidence,
    overrides,
)
from ..metrics.measures import LOCALISATION, SPARSITY, score_queries
from ..metrics.rivals import RIVAL_METRICS
from ..training.feed import in_order
from ..training.task import Judgement, Task
from .rivals import ClassAnswers, OtherAnswers, Replies, RunRivals

SHARED_METRICS = (
    *("accuracy", "accuracy_constant", "loss", *LOCALISATION, *SPARSITY, *INTERVENTIONS),
    *(*RIVAL_METRICS, *COSTS, *REMOVALS),
)


class NotFinite(Exception):
    """The model overflowed on this split."""


class SplitScores(NamedTuple):
    queries: pd.DataFrame  # id, query, label and the shared metrics, for every query that is asked
    maps: pd.DataFrame  # id, query, attention, evidence and so on, for the examples kept
    unasked: pd.DataFrame  # id and loss, for the other queries

    def means(self) -> dict[str, float]:
        return summarise_queries(self.queries) | {"loss": float(self.every_query()["loss"].mean())}

    def every_query(self) -> pd.DataFrame:
        return join([self.queries, self.unasked], self.queries)


def summarise_queries(queries: pd.DataFrame) -> dict[str, float]:
    """The counts, and the mean of each shared metric that the table has, skipping NaN."""
    means = {name: float(queries[name].mean()) for name in SHARED_METRICS if name in queries}
    return means | {"n": len(queries), "excluded": int(queries["ft"].isna().sum())}


def join(tables: Iterable[pd.DataFrame], otherwise: pd.DataFrame | None = None) -> pd.DataFrame:
    """An empty table would spoil the others' types."""
    if parts := [table for table in tables if len(table)]:
        return pd.concat(parts, ignore_index=True)
    return pd.DataFrame() if otherwise is None else otherwise


def of_every_split(queries: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """As `Detail.QUERIES` takes them."""
    return join(table.assign(split=split) for split, table in queries.items())


def constant_answer(labels: pd.Series) -> pd.Series:
    """Whether the commonest label is right for each query, or NaN where its label is unknown."""
    known = labels.dropna()
    return known.isin(known.mode().head(1)).astype(float).reindex(labels.index)


@torch.no_grad()
def score_split(
    model: AttentionModel[Any, Any],
    task: Task,
    shards: Shards,
    split: str,
    keep: int,
    limit: int | None = None,
    rivals: RunRivals | None = None,
) -> SplitScores:
    """Score every example, or the first `limit`, and keep the attention of the first `keep`."""
    model.eval()
    parts, first_id = [], 0
    for rows in in_order(shards, split, task.evaluation_batch_size, limit):
        parts.append(_score_batch(model, task, split, rows, first_id, keep))
        first_id += count_rows(rows)
    queries, maps, unasked = (join(tables, tables[0]) for tables in zip(*parts, strict=True))
    queries["accuracy_constant"] = constant_answer(
        queries.loc[queries["accuracy"].notna(), "label"]
    )
    if rivals and split == "test":
        queries = queries.join(rivals.score(partial(_ask, model, task)), on=["id", "query"])
    return SplitScores(queries, maps, unasked)


def _ask(model: AttentionModel[Any, Any], task: Task, rows: Columns) -> Replies:
    batch = task.collate("test", rows)
    encoded = model.encode(batch.inputs)
    output = model.decode(encoded)
    judged = task.judge(batch, output)

    def edited(override: torch.Tensor | None) -> Output:
        return output if override is None else model.decode(encoded, override)

    if isinstance(logits := output.prediction, torch.Tensor) and _are_logits(logits, judged):
        answers = ClassAnswers(lambda x: edited(x).prediction[:, None], judged.prediction)
    else:
        mismatched = batch._replace(label=batch.label.roll(1, 0))
        answers = OtherAnswers(
            lambda x: -task.judge(batch, edited(x)).loss,
            lambda: -task.judge(mismatched, output).loss,
        )
    asked = output.valid.any(-1) if judged.asked is None else judged.asked
    return Replies(batch.inputs, output, _array(judged.evidence), _array(asked), answers)


def _are_logits(prediction: torch.Tensor, judged: Judgement) -> bool:
    is_flat = prediction.ndim == 2 and prediction.size(1) > 1
    return is_flat and prediction.argmax(1, keepdim=True).equal(judged.prediction)


def _score_batch(
    model: AttentionModel[Any, Any],
    task: Task,
    split: str,
    rows: Columns,
    first_id: int,
    keep: int,
) -> SplitScores:
    batch = task.collate(split, rows)
    encoded = model.encode(batch.inputs)
    output = model.decode(encoded)
    judged = task.judge(batch, output)
    attention, evidence, valid = map(_array, (output.attention, judged.evidence, output.valid))
    real = np.asarray(valid.any(-1))  # [batch, queries]
    asked = real if judged.asked is None else _array(judged.asked)
    loss = _array(judged.loss).astype(float)
    if not (np.isfinite(attention).all() and np.isfinite(loss[real]).all()):
        raise NotFinite

    scores = {"accuracy": _array(judged.correct)[asked], "loss": loss[asked]}
    scores |= score_queries(attention[asked], evidence[asked], valid[asked])
    for name, weights in () if model.only_blocks else overrides(attention, evidence, valid).items():
        weights[real & ~asked] = np.nan  # the model attends there as it likes
        override = torch.from_numpy(weights).to(output.attention)
        scores[name] = _array(task.judge(batch, model.decode(encoded, override)).correct)[asked]
    if "accuracy_masked" in scores:
        is_masked = can_leave_the_evidence(evidence, valid)[asked]
        scores["accuracy_masked"] = np.where(is_masked, scores["accuracy_masked"], np.nan)
    example, query = np.nonzero(asked)
    names = {"id": first_id + example, "query": query, "label": _array(judged.label)[asked]}
    queries = pd.DataFrame(names | {name: x.astype(float) for name, x in scores.items()})
    others = real & ~asked
    unasked = pd.DataFrame({"id": first_id + np.nonzero(others)[0], "loss": loss[others]})

    kept = first_id + example < keep
    example, query = example[kept], query[kept]
    cells = list(zip(example, query, strict=True))
    maps = {
        "id": first_id + example,
        "query": query,
        "grid": [task.grid] * len(cells),
        "attention": [attention[cell][valid[cell]] for cell in cells],
        "evidence": [evidence[cell][valid[cell]] for cell in cells],
        "label": _array(judged.label)[example, query],
        "prediction": _array(judged.prediction)[example, query],
    }
    return SplitScores(queries, pd.DataFrame(maps), unasked)


def _array(values: torch.Tensor) -> np.ndarray:
    return values.cpu().numpy()
