"""Score one trained model on one split."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch

from ...models.shared.contract import AttentionModel
from ..datasets.shards import Shards
from ..metrics.interventions import INTERVENTIONS, overrides
from ..metrics.measures import LOCALISATION, SPARSITY, score_queries
from ..training.feed import in_order
from ..training.task import Batch, Task

SHARED_METRICS = ("accuracy", "loss", *LOCALISATION, *SPARSITY, *INTERVENTIONS)


class NotFinite(Exception):
    """The model overflowed on this split."""


class SplitScores(NamedTuple):
    queries: pd.DataFrame  # id, query, label and the shared metrics, for every query that is asked
    maps: pd.DataFrame  # id, query, attention, evidence and so on, for the examples kept
    losses: np.ndarray  # of every query, asked or not

    def means(self) -> dict[str, float]:
        return {"loss": float(self.losses.mean())} | summarise_queries(self.queries)


def summarise_queries(queries: pd.DataFrame) -> dict[str, float]:
    """The counts, and the mean of each shared metric that the table has, skipping NaN."""
    means = {name: float(queries[name].mean()) for name in SHARED_METRICS if name in queries}
    return means | {"n": len(queries), "excluded": int(queries["ft"].isna().sum())}


@torch.no_grad()
def score_split(
    model: AttentionModel[Any, Any],
    task: Task,
    shards: Shards,
    split: str,
    keep: int,
    limit: int | None = None,
) -> SplitScores:
    """Score every example, or the first `limit`, and keep the attention of the first `keep`."""
    model.eval()
    parts, first_id = [], 0
    for rows in in_order(shards, split, task.evaluation_batch_size, limit):
        batch = task.collate(split, rows)
        parts.append(_score_batch(model, task, batch, first_id, keep))
        first_id += len(batch.label)
    queries = pd.concat([part.queries for part in parts], ignore_index=True)
    maps = [part.maps for part in parts if len(part.maps)] or [parts[0].maps]
    losses = np.concatenate([part.losses for part in parts], dtype=float)
    return SplitScores(queries, pd.concat(maps, ignore_index=True), losses)


def _score_batch(
    model: AttentionModel[Any, Any], task: Task, batch: Batch, first_id: int, keep: int
) -> SplitScores:
    encoded = model.encode(batch.inputs)
    output = model.decode(encoded)
    judged = task.judge(batch, output)
    attention, evidence, valid = map(_array, (output.attention, judged.evidence, output.valid))
    real = valid.any(-1)  # [batch, queries]
    asked = real if judged.asked is None else _array(judged.asked)
    losses = _array(judged.loss)[real]
    if not (np.isfinite(attention).all() and np.isfinite(losses).all()):
        raise NotFinite

    scores = {"accuracy": _array(judged.correct)[asked]}
    scores |= score_queries(attention[asked], evidence[asked], valid[asked])
    for name, weights in overrides(attention, evidence, valid).items():
        weights[real & ~asked] = np.nan  # the model attends there as it likes
        edited = model.decode(encoded, torch.from_numpy(weights).to(output.attention))
        scores[name] = _array(task.judge(batch, edited).correct)[asked]
    example, query = np.nonzero(asked)
    queries = pd.DataFrame({"id": first_id + example, "query": query})
    queries["label"] = _array(judged.label)[asked]
    queries = queries.assign(**{name: values.astype(float) for name, values in scores.items()})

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
    return SplitScores(queries, pd.DataFrame(maps), losses)


def _array(values: torch.Tensor) -> np.ndarray:
    return values.cpu().numpy()
