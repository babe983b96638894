"""Score one trained model on one split."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch

from ...models.shared.contract import AttentionModel, Output
from ..datasets.shards import TRAINING_SPLITS, Columns, Shards, count_rows
from ..metrics.interventions import COSTS, INTERVENTIONS, overrides
from ..metrics.measures import LOCALISATION, SPARSITY, score_queries
from ..metrics.rivals import RIVAL_METRICS, with_best_salience
from ..training.feed import in_order
from ..training.task import Task
from .rivals import Rivals

SHARED_METRICS = (
    *("accuracy", "accuracy_constant", "loss", *LOCALISATION, *SPARSITY, *INTERVENTIONS),
    *(*RIVAL_METRICS, *COSTS),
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
    rivals: Rivals | None = None,
) -> SplitScores:
    """Score every example, or the first `limit`, and keep the attention of the first `keep`."""
    model.eval()
    parts, first_id = [], 0
    for rows in in_order(shards, split, task.evaluation_batch_size, limit):
        parts.append(_score_batch(model, task, split, rows, first_id, keep, rivals))
        first_id += count_rows(rows)
    queries, maps, unasked = (join(tables, tables[0]) for tables in zip(*parts, strict=True))
    queries["accuracy_constant"] = constant_answer(
        queries.loc[queries["accuracy"].notna(), "label"]
    )
    return SplitScores(with_best_salience(queries), maps, unasked)


def _score_batch(
    model: AttentionModel[Any, Any],
    task: Task,
    split: str,
    rows: Columns,
    first_id: int,
    keep: int,
    rivals: Rivals | None,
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

    def edited(override: torch.Tensor | None) -> Output:
        return output if override is None else model.decode(encoded, override)

    def probability(override: torch.Tensor | None) -> torch.Tensor:
        return (-task.judge(batch, edited(override)).loss).exp()

    scores = {"accuracy": _array(judged.correct)[asked], "loss": loss[asked]}
    scores |= score_queries(attention[asked], evidence[asked], valid[asked])
    for name, weights in () if model.only_blocks else overrides(attention, evidence, valid).items():
        weights[real & ~asked] = np.nan  # the model attends there as it likes
        override = torch.from_numpy(weights).to(output.attention)
        scores[name] = _array(task.judge(batch, edited(override)).correct)[asked]
    if rivals and split in TRAINING_SPLITS:
        rivals.observe(evidence[asked], valid[asked])
    if rivals and split == "test":
        scores |= rivals.face(rows, batch.inputs, output, evidence, asked, probability)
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
