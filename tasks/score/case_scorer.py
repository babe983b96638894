"""Score the chosen runs of one case of an experiment, on every split."""

import dataclasses
import math
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import pandas as pd

from ..settings import Case
from ..studies import STUDIES
from ..train.records import Record
from .breakdown import by_class, gallery
from .differences import compare
from .restore import TrainedRuns
from .run_scorer import SHARED_METRICS, NotFinite, score_split
from .summary import summarise

Tables = dict[str, pd.DataFrame]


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
        self.metrics = (*SHARED_METRICS, *self.scoring.OWN_METRICS)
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
        }
        return Scores(runs, tables.pop("attention", pd.DataFrame()), summary, about, tables)

    def _measure(self, record: Record) -> tuple[dict[str, dict[str, float]], Tables]:
        shards, task = self.shards, self.trained.open_task(record)
        model, examples = self.trained.open_model(record, task), self.experiment.score.examples
        keep = shards.size("test") if examples is None else examples
        splits = {
            x: score_split(model, task, shards, x, keep * (x == "test")) for x in shards.splits
        }
        queries, maps = splits["test"]
        tables = self.scoring.details(queries, maps, shards)
        tables |= {"attention": maps, "curves": pd.DataFrame(record.curve)}
        tables["classes"] = by_class(queries)
        if self.pictured[record.variant] == record.key:
            tables["gallery"] = gallery(queries, maps, partial(self.scoring.draw, shards))
            tables |= self.scoring.probe(model, task, shards)
        return {split: self._aggregate(x.queries) for split, x in splits.items()}, tables

    def _aggregate(self, queries: pd.DataFrame) -> dict[str, float]:
        means = {name: float(queries[name].mean()) for name in SHARED_METRICS}  # skips NaN
        counts = {"n": len(queries), "excluded": int(queries["ft"].isna().sum())}
        return means | self.scoring.own_metrics(queries) | counts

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
            "info": shards.info,
            "examples": {split: shards.size(split) for split in shards.splits},
            "environments": list({str(x.environment): x.environment for x in records}.values()),
            "variants": {name: {"about": x.about, "role": x.role} for name, x in tasks.items()},
            "baseline": experiment.score.baseline or records[0].variant,
            "ceiling": self.scoring.ceiling(shards),
        }
