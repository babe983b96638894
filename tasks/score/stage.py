"""runs/<experiment> -> results/<experiment>."""

import dataclasses
import math
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
import torch
from joblib import cpu_count
from safetensors.torch import load

from ..compute import ComputeSettings
from ..display import Display
from ..files import dump_json, whole_folder
from ..settings import Experiment
from ..shard.reader import Shards
from ..studies import STUDIES
from ..train.output import read_chosen, read_weights
from ..train.records import Record
from ..workspace import Workspace
from . import results
from .run_scorer import SHARED_METRICS, NotFinite, Scored, score_split
from .summary import summarise

MAX_THREADS = 4  # each holds a model and a batch


class RunScores(NamedTuple):
    rows: list[dict[str, Any]]  # for runs.parquet, one for each split
    tables: dict[str, pd.DataFrame]  # attention, curves and the study's details


def score(
    workspace: Workspace, experiment: Experiment, compute: ComputeSettings, display: Display
) -> None:
    folder = workspace.runs(experiment.name)
    chosen = read_chosen(folder)
    device = torch.device(
        "cuda" if torch.cuda.is_available() and compute.gpu is not False else "cpu"
    )
    torch.set_num_threads(1)  # runs are scored side by side, and sums keep one order
    scores = []
    with (
        workspace.scratch(f"score-{experiment.name}") as scratch,
        ThreadPoolExecutor(min(compute.cpus or cpu_count(), MAX_THREADS)) as pool,
    ):
        shards = Shards(workspace.shards(experiment.name), scratch)
        scorer = ExperimentScorer(experiment, shards, folder, device)
        for scored in pool.map(scorer.score_run, chosen):
            scores.append(scored)
            display.progress(f"{len(chosen)} runs", len(scores), len(chosen))

    about = {
        "study": experiment.study,
        "data": dataclasses.asdict(experiment.data),
        "train": dataclasses.asdict(experiment.train),
        "info": shards.info,
        "examples": {split: shards.size(split) for split in shards.splits},
        "environments": list({str(x.environment): x.environment for x in chosen}.values()),
    }
    _write_results(workspace.results(experiment.name), scores, scorer.metrics, about)


class ExperimentScorer:
    def __init__(
        self, experiment: Experiment, shards: Shards, runs: Path, device: torch.device
    ) -> None:
        self.experiment, self.shards, self.runs, self.device = experiment, shards, runs, device
        self.study = STUDIES[experiment.study]
        self.metrics = (*SHARED_METRICS, *self.study.scoring.OWN_METRICS)

    def score_run(self, record: Record) -> RunScores:
        measured: dict[str, dict[str, float]] = {}
        tables = {}
        try:
            for split in self.shards.splits if record.status == "ok" else ():
                queries, maps = self._score_split(record, split)
                measured[split] = self._aggregate(queries)
                if split == "test":
                    tables = self.study.scoring.details(queries, maps, self.shards)
                    tables |= {"attention": maps, "curves": pd.DataFrame(record.curve)}
        except NotFinite:
            record, measured, tables = dataclasses.replace(record, status="diverged"), {}, {}
        rows = [self._row(record, split, measured.get(split, {})) for split in self.shards.splits]
        identity = {"variant": record.variant, "seed": record.seed}
        return RunScores(rows, {name: table.assign(**identity) for name, table in tables.items()})

    def _score_split(self, record: Record, split: str) -> Scored:
        run = record.as_run(self.experiment.train)
        task = self.study.training.open_task(run, self.shards, self.device)
        model = task.build_model().to(self.device)
        model.load_state_dict(load(read_weights(self.runs, record)))
        examples = self.experiment.score.examples
        keep = 0 if split != "test" else self.shards.size(split) if examples is None else examples
        return score_split(model, task, self.shards, split, keep)

    def _aggregate(self, queries: pd.DataFrame) -> dict[str, float]:
        means = {name: float(queries[name].mean()) for name in SHARED_METRICS}  # skips NaN
        counts = {"n": len(queries), "excluded": int(queries["ft"].isna().sum())}
        return means | self.study.scoring.own_metrics(queries) | counts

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


def _write_results(
    path: Path, scores: list[RunScores], metrics: tuple[str, ...], about: dict[str, Any]
) -> None:
    runs = pd.DataFrame([row for scored in scores for row in scored.rows])
    runs = runs.astype({"n": "Int64", "excluded": "Int64"})
    tables = {
        name: pd.concat([x.tables[name] for x in scores if name in x.tables], ignore_index=True)
        for name in {name for scored in scores for name in scored.tables}
    }
    with whole_folder(path) as folder:
        results.write_table(folder / results.RUNS, runs)
        attention = tables.pop("attention", pd.DataFrame())
        results.write_table(folder / results.ATTENTION, attention, results.ATTENTION_SCHEMA)
        (folder / results.SUMMARY).write_bytes(dump_json({"variants": summarise(runs, metrics)}))
        details = folder / results.DETAILS
        details.mkdir()
        (details / results.ABOUT).write_bytes(dump_json(about))
        for name, table in tables.items():
            results.write_table(details / f"{name}.parquet", table)
