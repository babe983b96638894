"""Ask trained models about single test examples, through the contract alone."""

from functools import lru_cache
from threading import Lock
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ...models.shared.contract import AttentionModel, Output
from ..errors import InputError
from ..report.pages import data_url
from ..score.metrics import normalise, score_queries
from ..score.restore import TrainedRuns
from ..studies import STUDIES
from ..studies.interface import Batch, Task

OPEN_MODELS = 4
ANSWERS_SHOWN = 6


class Workbench:
    def __init__(self, runs: TrainedRuns) -> None:
        self.runs, self.shards = runs, runs.shards
        self.study = STUDIES[runs.experiment.study]
        self.records = [record for record in runs.records if record.status == "ok"]
        if not self.records:
            raise InputError(f"{runs.experiment.name}: no run finished, so there is no model.")
        self.examples = self.shards.size("test")
        self._open = lru_cache(OPEN_MODELS)(self._open_run)
        self._lock = Lock()

    @torch.no_grad()
    def ask(self, run: int, example: int, weights: list[float] | None = None) -> dict[str, Any]:
        """The example, the model's own answer, and its answer with attention like `weights`."""
        if not 0 <= run < len(self.records):
            raise InputError(f"the run must be from 0 to {len(self.records) - 1}.")
        if not 0 <= example < self.examples:
            raise InputError(f"the example must be from 0 to {self.examples - 1:,}.")
        with self._lock:
            task, model = self._open(run)
            rows = {k: x[example : example + 1] for k, x in self.shards.columns("test").items()}
            batch = task.collate("test", rows)
            encoded = model.encode(batch.inputs)
            own = now = model.decode(encoded)
            if weights is not None:
                now = model.decode(encoded, _as_attention(weights, own))
        drawing, judged = self.study.scoring.draw(self.shards, example), task.judge(batch, own)
        return {
            "image": data_url(drawing.png, "image/png"),
            "regions": drawing.regions_xywh.tolist(),
            "evidence": judged.evidence[0, 0].tolist(),
            "label": self.shards.info["classes"][int(judged.label[0, 0])],
            "own": self._describe(task, batch, own),
            "now": self._describe(task, batch, now),
        }

    def _open_run(self, run: int) -> tuple[Task, AttentionModel[Any, Any]]:
        task = self.runs.open_task(self.records[run])
        return task, self.runs.open_model(self.records[run], task)

    def _describe(self, task: Task, batch: Batch, output: Output) -> dict[str, Any]:
        judged, classes = task.judge(batch, output), self.shards.info["classes"]
        scores = score_queries(
            *(x[0, :1] for x in (output.attention, judged.evidence, output.valid))
        )
        shares = output.prediction[0].softmax(-1)
        likeliest = sorted(shares.topk(min(ANSWERS_SHOWN, len(shares))).indices.tolist())
        return {
            "attention": output.attention[0, 0].tolist(),
            "answer": classes[int(judged.prediction[0, 0])],
            "correct": bool(judged.correct[0, 0]),
            "shares": [(classes[index], float(shares[index])) for index in likeliest],
            "mass": float(np.nan_to_num(scores["mass"][0])),
        }


def _as_attention(weights: list[float], own: Output) -> Tensor:
    segments = own.attention.shape[-1]
    if len(weights) != segments or not all(0 <= weight < np.inf for weight in weights):
        raise InputError(f"the attention must be {segments} finite weights, none negative.")
    attention = normalise(np.broadcast_to(weights, own.valid.shape), own.valid.numpy())
    return torch.from_numpy(attention).to(own.attention)
