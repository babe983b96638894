"""Ask trained models about single test examples. Each study says how to draw and answer one."""

from functools import lru_cache
from threading import Lock
from typing import Any

import numpy as np
import torch

from ...models.shared.contract import AttentionModel, NoSuchEdit
from ..core.errors import InputError
from ..core.study import Study
from ..metrics.measures import score_queries
from ..metrics.outcomes import FAINT
from ..report.gallery import as_picture, as_view
from ..scoring.parts import Answer, Edit
from ..scoring.study import scoring_of
from ..stored.trained import TrainedRuns
from ..training.task import Task
from .edits import PRESETS, AskedAttention, as_attention

OPEN_MODELS = 4
ANSWERS_SHOWN = 6


class Workbench:
    def __init__(self, runs: TrainedRuns) -> None:
        self.runs, self.shards = runs, runs.shards
        self.study = Study(runs.experiment.study)
        self.scoring = scoring_of(self.study)
        self.records = [record for record in runs.records if record.status == "ok"]
        if not self.records:
            raise InputError(f"{runs.experiment.name}: no run finished, so there is no model.")
        self.examples = self.shards.size("test")
        self._open = lru_cache(OPEN_MODELS)(self._open_run)
        self._lock = Lock()

    @torch.no_grad()
    def ask(
        self, run: int, example: int, asked: AskedAttention | None = None, query: int | None = None
    ) -> dict[str, Any]:
        """The example, the model's own answer, and its answer with an edit at one query.

        By default, that is the first query with evidence.
        """
        check_range("run", run, len(self.records))
        check_range("example", example, self.examples)
        with self._lock:
            task, model = self._open(run)
            batch = task.collate("test", self.shards.row("test", example))
            own = now = self.scoring.answer(model, task, batch, None)
            if query is None:
                query = int(own.evidence[0].any(-1).byte().argmax())
            queries = own.said[: own.evidence.shape[1]]
            check_range("query", query, len(queries))
            parts = own.output.attention, own.evidence, own.output.valid
            weights, evidence, valid = (x[0, query].numpy() for x in parts)
            if asked is not None:
                kind = model.may_sum_under_one, bool(model.only_blocks)
                wanted = as_attention(asked, weights, evidence, valid, *kind)
                edit = Edit(query, wanted, keeps_sum=asked in PRESETS)
                try:
                    now = self.scoring.answer(model, task, batch, edit)
                except NoSuchEdit as error:
                    raise InputError(str(error)) from error
            drawing = self.scoring.draw(self.shards, example)
        return {
            "picture": as_picture(drawing.png, drawing.regions_xywh),
            "view": as_view(weights, evidence, drawing.maps),
            "question": drawing.text,
            "decoding": own.decoding,
            "query": query,
            "queries": self._name(queries) if own.evidence.shape[1] > 1 else [],
            "gated": model.may_sum_under_one,
            "onlyBlocks": model.only_blocks,
            "labels": [" ".join(self._name(labels)) for labels in own.expected],
            "own": self._describe(own, query, evidence),
            "now": self._describe(now, query, evidence),
        }

    @torch.no_grad()
    def is_wrong(self, run: int, example: int) -> bool:
        check_range("run", run, len(self.records))
        with self._lock:
            task, model = self._open(run)
            batch = task.collate("test", self.shards.row("test", example))
            return self.scoring.answer(model, task, batch, None).correct is False

    def _open_run(self, run: int) -> tuple[Task, AttentionModel[Any, Any]]:
        task = self.runs.open_task(self.records[run])
        return task, self.runs.open_model(self.records[run], task)

    def _describe(self, answer: Answer, query: int, evidence: np.ndarray) -> dict[str, Any]:
        attention, valid = answer.output.attention[0, query], answer.output.valid[0, query]
        [mass] = score_queries(attention[None], evidence[None], valid[None])["mass"]
        logits = answer.output.prediction
        shares = torch.zeros(0) if logits is None else logits[0, query].softmax(-1)
        likeliest = sorted(shares.topk(min(ANSWERS_SHOWN, len(shares))).indices.tolist())
        return {
            "attention": attention.tolist(),
            "empty": bool(attention.max() < FAINT and attention.sum() < 0.99),
            "answer": " ".join(self._name(answer.said)),
            "correct": answer.correct,
            "absent": self._name([*dict.fromkeys(answer.absent)]),
            "shares": list(zip(self._name(likeliest), shares[likeliest].tolist(), strict=True)),
            "mass": None if np.isnan(mass) else float(mass),
        }

    def _name(self, labels: list[int]) -> list[str]:
        return [self.shards.info.classes[label] for label in labels]


def check_range(name: str, value: int, count: int) -> None:
    if not 0 <= value < count:
        raise InputError(f"the {name} must be from 0 to {count - 1:,}.")
