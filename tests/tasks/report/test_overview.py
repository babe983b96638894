from types import SimpleNamespace

import pandas as pd

from sdc.tasks.core.study import Study
from sdc.tasks.metrics.intervals import summarise
from sdc.tasks.report import overview


def results(name, masses):
    """B is the better on validation, and A on the test set."""
    rows = [
        {"variant": variant, "seed": seed, "split": split, "status": "ok", "ft": mass, "mass": mass}
        | {"accuracy": float((variant == "B") == (split == "validation")), "mass_chance": 0.25}
        for variant in "AB"
        for seed, mass in enumerate(masses)
        for split in ("validation", "test")
    ]
    runs = pd.DataFrame(rows)
    summary = summarise(runs, [*overview.METRICS])
    return SimpleNamespace(
        name=name,
        cases={},
        contenders=["A", "B"],
        study=Study("mosaic"),
        changes=(),
        rescored=False,
        runs=runs,
        summary=summary,
        label=str,
        mean=lambda variant, metric, split: summary[variant][split][metric]["mean"],
    )


def test_each_row_is_the_best_on_validation_and_a_verdict_needs_its_interval():
    masses = {
        "a": [0.5, 0.55, 0.6],
        "b": [0.1, 0.6, 0.9],
        "c": [0.1, 0.11, 0.12],
        "d": [float("nan")] * 3,
    }
    answers = overview.answers([results(*x) for x in masses.items()])
    assert [x.verdict for x in answers] == [
        "above chance",
        "unsettled",
        "below chance",
        "not scored",
    ]
    assert overview.table(answers).rows[0][:6] == [
        "a",
        "mosaic",
        "B",
        "0.0 ± 0.0",
        "55.0 ± 12.4",
        "55.0 ± 12.4",
    ]
