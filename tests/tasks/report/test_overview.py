from pathlib import Path

import numpy as np
import pandas as pd

from sdc.tasks.core.old_formats import upgrade_study
from sdc.tasks.core.results import Results
from sdc.tasks.metrics.judge import judge
from sdc.tasks.metrics.verdicts import Findings
from sdc.tasks.report import overview, verdicts
from sdc.tasks.report.export import as_csv, as_latex
from sdc.tasks.report.tables import interval_note

RIVALS = {"place": 0.3, "salience": 0.45, "untrained": 0.2, "ceiling": 0.9, "floor": 0}


def results(name, mass, changes=(), seeds=3, judged=True, **rivals):
    """B is the better on validation, and A on the test set."""
    scores = {"mass_chance": 0.25}
    for measure in ("mass", "rank_mass"):
        scores[measure] = np.full(2000, mass)
        scores |= {f"{name}_{measure}": x for name, x in (RIVALS | rivals).items()}
    summary = {
        variant: {
            "runs": {"ok": seeds},
            **(judge(pd.DataFrame(scores)).as_json() if judged else {}),
        }
        | {
            split: {"accuracy": {"mean": float((variant == "B") == (split == "validation"))}}
            for split in ("validation", "test")
        }
        for variant in "AB"
    }
    found = Results(Path(name), changes)
    conclusions = upgrade_study({"variants": summary})
    vars(found).update(conclusions=conclusions, cases={}, about={"study": "mosaic"})
    return found


def test_each_row_is_the_best_on_validation_with_its_verdicts_and_sizes():
    found = [results("a", 0.6), results("b", 0.4), results("c", 0.6, ("its data has changed",))]
    rows = overview.rows_of([*found, results("d", 0.6, judged=False)])
    assert [" | ".join(row) for row in overview.verdicts_table(rows).rows] == [
        "a | B | yes | 42.9 ± 0.1 | yes | 27.3 ± 0.1 | not tested | – | not tested | – | –",
        "b | B | yes | 14.3 ± 0.1 | no | -9.1 ± 0.1 | not tested | – | not tested | – | –",
        "c | B | out of date | – | – | – | – | – | – | – | –",
        "d | B | out of date | – | – | – | – | – | – | – | –",
    ]
    assert overview.headline(rows) == (
        "Of 2 current experiments, the attention is shown to point at the evidence in 2, and to "
        "have learned to in 1. The answer is shown to depend on it in 0. 2 are out of date, with "
        "no verdict."
    )


def test_the_caveat_goes_with_the_word_into_every_table_and_export():
    flat = results("flat", 0.25, place=0.25, salience=0.25, untrained=0.25, ceiling=0.25)
    rows = overview.rows_of([results("salient", 0.8, salience=0.85), results("b", 0.4), flat])
    table, caveated = overview.verdicts_table(rows), "no (data can hardly tell)"
    assert [row[4] for row in table.rows] == [caveated, "no", "no"]
    assert as_csv(table).count(caveated) == as_latex(table).count(caveated) == 1
    assert verdicts.brief_cells(rows[0].findings)[:2] == ["yes, 71%", f"{caveated}, -33%"]
    assert "In 1, the data can hardly tell" in overview.headline(rows)


def test_a_verdict_in_words_gives_its_grounds_or_why_there_is_none():
    points, _, used, _ = verdicts.answers(Findings.from_json(results("a", 0.8).summary["B"]))
    assert points.grounds == (
        "It has 80.0% of its weight there. The strongest rival, the usual place, has 30.0%. The "
        "size is 71.4% ± 0.2, which is strong."
    )
    assert (used.verdict, used.grounds[:23]) == ("not tested", "This test needs a model")


def test_intervals_say_what_they_count():
    assert interval_note(results("a", 0.6)).endswith("over seeds and test examples")
    assert "over test examples alone" in interval_note(results("a", 0.6, seeds=1))
    assert interval_note(results("a", 0.6, judged=False)).endswith("over seeds alone")
