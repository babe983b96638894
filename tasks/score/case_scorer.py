"""Score the chosen runs of one case of an experiment, on every split."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import pandas as pd

from ..settings import Case
from ..studies import STUDIES
from ..train.records import Record
from .differences import compare
from .parts import Measured, Subject, Tables
from .restore import TrainedRuns
from .run_scorer import SHARED_METRICS, NotFinite
from .summary import summarise


class Scores(NamedTuple):
    runs: pd.DataFrame
    attention: pd.DataFrame
    summary: dict[str, Any]
    about: dict[str, Any]
    details: Tables


class CaseScorer:
    def __init__(self, trained: TrainedRuns, case: Case) -> None:
        self.trained, self.case = trained, case
        self.experiment, self.shards = trained.experiment, trained.shards
        self.scoring = STUDIES[self.experiment.study].scoring
        self.metrics = (*SHARED_METRICS, *self.scoring.OWN_METRICS, "parameters")
        # Pictures show each variant's first seed that is ok.
        self.pictured = {x.variant: x.key for x in reversed(trained.records) if x.status == "ok"}

    def score_run(self, record: Record) -> Tables:
        """Its rows of runs.parquet, of attention.parquet and of each table of details."""
        measured, tables = {}, {}
        try:
            if record.status == "ok":
                measured, tables = self._measure(record)
        except NotFinite:
            record = dataclasses.replace(record, status="diverged")
        rows = [self._row(record, split, measured.get(split, {})) for split in self.shards.splits]
        tables["runs"] = pd.DataFrame(rows)
        return {k: x.assign(variant=record.variant, seed=record.seed) for k, x in tables.items()}

    def gather(self, scored: Sequence[Tables]) -> Scores:
        tables = {
            name: pd.concat(parts, ignore_index=True)
            for name in {name for run in scored for name in run}
            if (parts := [run[name] for run in scored if len(run.get(name, ()))])
        }
        runs = tables.pop("runs").astype({"n": "Int64", "excluded": "Int64"})
        about = self._about()
        summary = {
            "variants": summarise(runs, self.metrics),
            "differences": compare(runs, about["baseline"]),
            **self.scoring.conclude(tables | {"runs": runs}, self.shards),
        }
        return Scores(runs, tables.pop("attention", pd.DataFrame()), summary, about, tables)

    def _measure(self, record: Record) -> Measured:
        task = self.trained.open_task(record)
        model = self.trained.open_model(record, task)
        pictured = record.key in self.pictured.values()
        subject = Subject(model, task, self.shards, self.experiment.score, pictured)
        metrics, tables = self.scoring.measure(subject)
        size = {"parameters": sum(x.numel() for x in model.parameters())}
        size |= {"step_seconds": record.step_seconds} if record.step_seconds else {}
        metrics = {split: own | size for split, own in metrics.items()}
        return Measured(metrics, tables | {"curves": pd.DataFrame(record.curve)})

    def _row(self, record: Record, split: str, measured: dict[str, float]) -> dict[str, Any]:
        return {
            "experiment": self.experiment.name,
            "study": self.experiment.study,
            "variant": record.variant,
            "seed": record.seed,
            "split": split,
            "status": record.status,
            **{name: measured.get(name, math.nan) for name in (*self.metrics, "n", "excluded")},
            **{name: record.hyper.get(name, math.nan) for name in self.experiment.train.SEARCHED},
            "epochs": record.epochs,
            "run": record.folder,
        }

    def _about(self) -> dict[str, Any]:
        experiment, shards, records = self.experiment, self.shards, self.trained.records
        tasks = {record.variant: self.trained.open_task(record) for record in records}
        return {
            "study": experiment.study,
            "data": dataclasses.asdict(self.case.data),
            "train": dataclasses.asdict(experiment.train),
            "score": dataclasses.asdict(experiment.score),
            "info": shards.info,
            "examples": {split: shards.size(split) for split in shards.splits},
            "environments": list({str(x.environment): x.environment for x in records}.values()),
            "variants": {name: {"about": x.about, "role": x.role} for name, x in tasks.items()},
            "baseline": experiment.score.baseline or records[0].variant,
        }
