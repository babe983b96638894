"""runs/<experiment> -> results/<experiment>."""

import dataclasses
import json
import math
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from ..core import results
from ..core.compute import ComputeSettings
from ..core.display import Display
from ..core.files import dump_json
from ..core.results import Detail, Results
from ..core.settings import Case, Experiment, method_of, unswept
from ..core.study import Study
from ..core.workspace import Workspace
from ..datasets.shards import open_cases
from ..metrics.comparisons import compare_variants, summarise
from ..metrics.judge import JUDGED, Trial, judge
from ..scoring.parts import RunScores, Tables
from ..scoring.splits import SHARED_METRICS, join
from ..scoring.study import scoring_of
from ..stored.trained import TrainedRuns
from ..training.output import read_chosen
from ..training.records import Record
from ..training.runs import group_by
from .measuring import Measure, measuring

STORED = ("variant", "seed", "id", "query", "group", "accuracy", "ft", "hit", *JUDGED)  # of queries
BY_BLOCKING = Trial(edits={"used": "block", "faithful": "block"})


class RunFrames(NamedTuple):
    """One run's rows of runs.parquet, of attention.parquet and of each table of details."""

    runs: pd.DataFrame
    attention: pd.DataFrame
    details: Tables


class CaseScores(NamedTuple):
    runs: pd.DataFrame
    attention: pd.DataFrame
    summary: dict[str, Any]
    about: dict[str, Any]
    details: Tables


def score(
    workspace: Workspace,
    experiment: Experiment,
    compute: ComputeSettings,
    folder: Path,
    display: Display,
) -> None:
    cases = {}
    with workspace.scratch(f"score-{experiment.name}") as scratch:
        opened = open_cases(workspace.shards(experiment.name), experiment, scratch)
        for case, shards in opened.items():
            trained = TrainedRuns(workspace, experiment, shards)
            with (
                measuring(workspace, shards, compute, display) as (measure, threads),
                ThreadPoolExecutor(threads) as pool,
            ):
                scorer, scored, count = CaseScorer(trained, case, measure), [], len(trained.records)
                for frames in (pool.map if threads > 1 else map)(scorer.score_run, trained.records):
                    scored.append(frames)
                    display.progress(f"{count} runs {case.name}".strip(), len(scored), count)
            cases[case] = scorer.gather(scored)

    if experiment.sweep:
        _write_sweep(folder, experiment, cases)
    else:
        [scores] = cases.values()
        _write(folder, scores, results.ATTENTION_SCHEMA)
    (folder / results.HEADLINE).write_text(json.dumps(_headline(Results(folder)), indent=1) + "\n")


def _headline(found: Results[Any]) -> dict[str, Any]:
    """For DVC's tables: the chosen variant on the test set, in a sweep at its last value."""
    last = found.parts[-1]
    if not last.contenders:
        return {"variant": None}
    entry = last.summary[last.chosen]
    means = {
        x: last.estimate(last.chosen, x)["mean"] for x in ("accuracy", "ft", "mass", "mass_chance")
    }
    return {
        "variant": f"{last.chosen} at {last.name}" if found.cases else last.chosen,
        **{name: x and round(x, 4) for name, x in means.items()},
        **entry["verdicts"],
        **{f"{key}_size": x and round(x["mean"], 4) for key, x in entry["sizes"].items()},
    }


def _write_sweep(folder: Path, experiment: Experiment, cases: dict[Case, CaseScores]) -> None:
    """The main files hold every case, and each case has results of its own among the details."""
    swept = str(experiment.sweep[0].swept)
    column = "data_seed" if swept == "seed" else swept  # a run has a seed of its own
    runs = pd.concat([x.runs.assign(**{column: case.value}) for case, x in cases.items()])
    maps = [x.attention.assign(**{column: c.value}) for c, x in cases.items() if len(x.attention)]
    whole = CaseScores(
        runs=runs,
        attention=pd.concat(maps) if maps else pd.DataFrame(),
        summary={"cases": {case.name: x.summary for case, x in cases.items()}},
        about={"study": experiment.study, "swept": swept, "cases": [x.name for x in cases]},
        details={},
    )
    field = pa.field(column, pa.from_numpy_dtype(runs[column].dtype))
    _write(folder, whole, results.ATTENTION_SCHEMA.append(field))
    for case, scores in cases.items():
        _write(folder / results.DETAILS / case.name, scores, attention_schema=None)


def _write(folder: Path, scores: CaseScores, attention_schema: pa.Schema | None) -> None:
    details = folder / results.DETAILS
    details.mkdir(parents=True)
    results.write_table(folder / results.RUNS, scores.runs)
    if attention_schema:
        results.write_table(folder / results.ATTENTION, scores.attention, attention_schema)
    (folder / results.SUMMARY).write_bytes(dump_json(scores.summary))
    (details / results.ABOUT).write_bytes(dump_json(scores.about))
    for name, table in scores.details.items():
        results.write_table(details / f"{name}.parquet", table)


class CaseScorer:
    """Scores the chosen runs of one case of an experiment, on every split."""

    def __init__(self, trained: TrainedRuns, case: Case, measure: Measure) -> None:
        self.trained, self.case, self.measure = trained, case, measure
        self.experiment, self.shards = trained.experiment, trained.shards
        if {unswept(x.variant) for x in trained.records} - {*self.experiment.train.variants}:
            self.experiment = self.experiment.on(self.shards.info)
        self.scoring = scoring_of(Study(self.experiment.study))
        self.metrics = (*SHARED_METRICS, *self.scoring.metrics, "parameters")
        # Pictures show each variant's first seed that is ok.
        self.pictured = {x.variant: x.key for x in reversed(trained.records) if x.status == "ok"}
        self.only_blocks: dict[str, str] = {}  # the reason, by variant
        self.groups = {x: self.scoring.number_groups(self.shards, x) for x in self.shards.splits}

    def score_run(self, record: Record) -> RunFrames:
        scores = self._measure(record) if record.status == "ok" else None
        if not scores and record.status == "ok":
            record = dataclasses.replace(record, status="diverged")
        scores = scores or RunScores({}, pd.DataFrame(), {})
        rows = [self._row(record, x, scores.metrics.get(x, {})) for x in self.shards.splits]
        run = {"variant": record.variant, "seed": record.seed}
        details = {
            name: (self._grouped(table) if name in [*Detail] else table).assign(**run)
            for name, table in scores.details.items()
        }
        return RunFrames(pd.DataFrame(rows), self._grouped(scores.attention).assign(**run), details)

    def gather(self, scored: Sequence[RunFrames]) -> CaseScores:
        runs = join(run.runs for run in scored).astype({"n": "Int64", "excluded": "Int64"})
        details = {
            name: join(run.details.get(name, pd.DataFrame()) for run in scored)
            for name in {name for run in scored for name, x in run.details.items() if len(x)}
        }
        if len(search := self._search()):
            details[Detail.SEARCH] = search
        about, variants = self._about(), {}
        queries = details.pop(Detail.QUERIES, pd.DataFrame(columns=["variant", "seed", "split"]))
        test = queries.loc[queries["split"] == "test"].filter(STORED)
        for variant, own in runs.groupby("variant", sort=False):
            means = summarise(own, queries.loc[queries["variant"] == variant], self.metrics)
            found = judge(test.loc[test["variant"] == variant], BY_BLOCKING)
            variants[variant] = means | found.as_json()
        if len(test):
            asked = test.filter(["accuracy", "mass"]).notna().any(axis=1)
            details[Detail.QUERIES] = test.loc[asked]
        roles = {name: x["role"] for name, x in about["variants"].items()}
        test_runs = runs.query("split == 'test'")
        summary = {
            "variants": variants,
            "differences": compare_variants(test_runs, test, about["baseline"], roles),
            **self.scoring.conclude(runs, details, self.shards),
        }
        return CaseScores(runs, join(run.attention for run in scored), summary, about, details)

    def _grouped(self, table: pd.DataFrame) -> pd.DataFrame:
        """A row with an `id` is of that example: of the test split, unless it names another."""
        if "id" not in table or table.empty:
            return table
        if "split" not in table:
            return table.assign(group=self.groups["test"][table["id"]])
        parts = table.groupby("split", sort=False)
        table = pd.concat(x.assign(group=self.groups[str(k)][x["id"]]) for k, x in parts)
        # Every run's queries are held at once. The copy joins the columns into one block again.
        return table.astype(dict.fromkeys(table.select_dtypes(float), np.float32)).copy()

    def _measure(self, record: Record) -> RunScores | None:
        pictured = record.key in self.pictured.values()
        if not (found := self.measure(self.trained.read(record), self.experiment.score, pictured)):
            return None
        if found.only_blocks:
            self.only_blocks[record.variant] = found.only_blocks
        metrics, attention, details = found.scores
        timed = {"step_seconds": record.step_seconds} if record.step_seconds else {}
        metrics = {split: own | timed for split, own in metrics.items()}
        return RunScores(metrics, attention, details | {Detail.CURVES: pd.DataFrame(record.curve)})

    def _about_variant(self, record: Record) -> dict[str, Any]:
        variant, names = unswept(record.variant), self.experiment.score.names or {}
        plugin = self.trained.plugins.get(variant)
        text = plugin.describe(method_of(variant)) if plugin else self.scoring.describe(variant)
        about = {"about": text, "role": self.trained.open_task(record).role}
        if variant in names:
            about["name"] = names[variant]
        if variant != record.variant:
            about["at"] = record.parameters[str(self.experiment.train.sweep)]
        return about

    def _search(self) -> pd.DataFrame:
        """The last validation of every run that tried a value of a searched parameter."""
        settings, digests = self.experiment.train, {x.shards_digest for x in self.trained.records}
        searched = [
            k for k, x in (settings.parameters or {}).items() if x[1:] and k != settings.sweep
        ]
        records = read_chosen(self.trained.folder, with_the_rest=True) if searched else []
        return pd.DataFrame(
            {"variant": x.variant, "seed": x.seed, "parameter": name, "value": str(value)}
            | x.curve[-1]
            for x in records
            for name, value in x.parameters.items()
            if x.status == "ok" and x.shards_digest in digests and name in searched
        )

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
            **{f"parameters.{name}": x for name, x in record.parameters.items()},
            "epochs": record.epochs,
            "run": record.folder,
        }

    def _about(self) -> dict[str, Any]:
        experiment, shards, records = self.experiment, self.shards, self.trained.records
        firsts = [first for first, *_ in group_by(records, lambda x: x.variant)]
        baselines = (x.variant for x in firsts if unswept(x.variant) == experiment.score.baseline)
        return {
            "study": experiment.study,
            "data": dataclasses.asdict(self.case.data),
            "train": dataclasses.asdict(experiment.train),
            "score": dataclasses.asdict(experiment.score),
            "info": vars(shards.info),
            "examples": {split: shards.size(split) for split in shards.splits},
            "environments": list({str(x.environment): x.environment for x in records}.values()),
            "variants": {x.variant: self._about_variant(x) for x in firsts},
            "only_blocks": dict(sorted(self.only_blocks.items())),
            "salience": self.scoring.salience and self.scoring.salience.about,
            "baseline": next(baselines, records[0].variant),
        }
