"""runs/<experiment> -> results/<experiment>."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd
import pyarrow as pa
import torch
from joblib import cpu_count

from ..compute import ComputeSettings
from ..display import Display
from ..files import dump_json, whole_folder
from ..settings import Case, Experiment
from ..shard.reader import open_cases
from ..workspace import Workspace
from . import results
from .case_scorer import CaseScorer, Scores
from .restore import TrainedRuns

MAX_THREADS = 4  # each holds a model and a batch


def score(
    workspace: Workspace, experiment: Experiment, compute: ComputeSettings, display: Display
) -> None:
    device = torch.device(
        "cuda" if torch.cuda.is_available() and compute.gpu is not False else "cpu"
    )
    torch.set_num_threads(1)  # runs are scored side by side, and sums keep one order
    cases = {}
    with (
        workspace.scratch(f"score-{experiment.name}") as scratch,
        ThreadPoolExecutor(min(compute.cpus or cpu_count(), MAX_THREADS)) as pool,
    ):
        for case, shards in open_cases(workspace, experiment, scratch).items():
            trained = TrainedRuns(workspace, experiment, shards, device)
            scorer, scored, count = CaseScorer(trained, case), [], len(trained.records)
            for tables in pool.map(scorer.score_run, trained.records):
                scored.append(tables)
                display.progress(f"{count} runs {case.name}".strip(), len(scored), count)
            cases[case] = scorer.gather(scored)

    with whole_folder(workspace.results(experiment.name)) as folder:
        if experiment.sweep:
            _write_sweep(folder, experiment, cases)
        else:
            [scores] = cases.values()
            _write(folder, scores, results.ATTENTION_SCHEMA)


def _write_sweep(folder: Path, experiment: Experiment, cases: dict[Case, Scores]) -> None:
    """The main files hold every case, and each case has results of its own among the details."""
    swept = str(experiment.sweep[0].swept)
    column = "data_seed" if swept == "seed" else swept  # a run has a seed of its own
    runs = pd.concat([x.runs.assign(**{column: case.value}) for case, x in cases.items()])
    maps = [x.attention.assign(**{column: c.value}) for c, x in cases.items() if len(x.attention)]
    whole = Scores(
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


def _write(folder: Path, scores: Scores, attention_schema: pa.Schema | None) -> None:
    details = folder / results.DETAILS
    details.mkdir(parents=True)
    results.write_table(folder / results.RUNS, scores.runs)
    if attention_schema:
        results.write_table(folder / results.ATTENTION, scores.attention, attention_schema)
    (folder / results.SUMMARY).write_bytes(dump_json(scores.summary))
    (details / results.ABOUT).write_bytes(dump_json(scores.about))
    for name, table in scores.details.items():
        results.write_table(details / f"{name}.parquet", table)
