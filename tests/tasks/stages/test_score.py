import json

import numpy as np
import pandas as pd
import pytest
from safetensors.numpy import load_file

from sdc.flows.score_file import score_files
from sdc.tasks.core.errors import InputError
from sdc.tasks.core.results import read_table
from sdc.tasks.datasets.maps.examples import FileOptions
from sdc.tasks.datasets.shards import Shards
from sdc.tasks.report.notebook import ExperimentResults
from support import make_experiment, score_here, train_here


@pytest.fixture(scope="module")
def scored(tmp_path_factory):
    root = tmp_path_factory.mktemp("scored")
    experiment = make_experiment(
        data={"test": 1100},  # more than one batch
        score={"examples": None},
        variants=["SM-0", "ER-2", "HA-2"],
        seeds=[0, 1],
        lr=[0.001, 0.01],
        focus_bias=False,
        classifier_bias=False,
        standardise=False,
    )
    return root, train_here(root, experiment), score_here(root, experiment)


def test_a_row_for_each_chosen_run_and_split(scored):
    _, records, results = scored
    assert len(results.runs) == 3 * 2 * 3
    for row in results.runs.query("split == 'validation'").itertuples():
        search = [x for x in records if (x.variant, x.seed) == (row.variant, row.seed)]
        best = max(x.curve[-1]["validation_accuracy"] for x in search)
        assert (row.accuracy, row.n, row.excluded) == (pytest.approx(best), 80, 0)
        assert np.isnan(row.entropy_weight) == (row.variant != "ER-2")


def test_scores_match_the_stored_weights_run_by_hand(scored):
    root, _, results = scored
    row = results.runs.query("split == 'test' and variant == 'SM-0' and seed == 1").iloc[0]
    w = {
        k: v.T.astype(float)
        for k, v in load_file(root / f"runs/x/{row.run}/weights.safetensors").items()
    }
    test = Shards(root / "shards/x", root / "scratch").columns("test")
    x, on_foreground = test["segments"], np.eye(9)[test["place"]][..., None]

    def accuracy(weights):
        average = (weights * x).sum(1) / weights.sum(1)
        logits = (average @ w["classifier.hidden.0.weight"]).clip(0) @ w["classifier.output.weight"]
        return (logits.argmax(1) == test["label"]).mean()

    hidden = ((x @ w["focus.hidden.0.weight"]).clip(0) @ w["focus.hidden.1.weight"]).clip(0)
    weights = np.exp(hidden @ w["focus.output.weight"])
    assert row.ft == pytest.approx((weights[..., 0].argmax(1) == test["place"]).mean())
    assert row.mass == pytest.approx(
        ((weights * on_foreground).sum(1) / weights.sum(1)).mean(), abs=1e-5
    )
    assert row.accuracy == pytest.approx(accuracy(weights))
    assert row.accuracy_oracle == pytest.approx(accuracy(on_foreground))
    assert row.accuracy_uniform == pytest.approx(accuracy(np.ones_like(weights)))
    assert row.accuracy_masked == pytest.approx(accuracy(weights * (1 - on_foreground)))


def test_the_four_shares_sum_to_one_and_give_the_margins(scored):
    runs = scored[2].runs
    assert np.allclose(runs.ftpt + runs.ffpt + runs.ftpf + runs.ffpf, 1)
    assert np.allclose(runs.ftpt + runs.ftpf, runs.ft)
    assert np.allclose(runs.ftpt + runs.ffpt, runs.accuracy)
    assert np.allclose(runs.ft_chance, 1 / 9)


def test_attention_file_agrees_with_runs_and_the_threshold_curve(scored):
    results = scored[2]
    maps = pd.read_parquet(results.folder / "attention.parquet")
    thresholds = (
        results.detail("thresholds").query("threshold == 0.2").set_index(["variant", "seed"])
    )
    for row in results.runs.query("split == 'test'").itertuples():
        own = maps[(maps.variant == row.variant) & (maps.seed == row.seed)]
        on_foreground = (np.stack(own.attention) * np.stack(own.evidence)).sum(1)
        assert own.id.tolist() == list(range(1100))
        assert on_foreground.mean() == pytest.approx(row.mass, abs=1e-6)
        assert (own.label == own.prediction).mean() == pytest.approx(row.accuracy)
        assert thresholds.share[row.variant, row.seed] == pytest.approx(
            (on_foreground > 0.2).mean()
        )


def test_examples_have_the_outcome_that_they_are_filed_under(scored):
    examples = scored[2].detail("gallery")
    assert examples.outcome.nunique() >= 3
    for row in examples.itertuples():
        focus = "t" if row.attention.argmax() == row.evidence.argmax() else "f"
        assert row.outcome == f"f{focus}p{'t' if row.label == row.prediction else 'f'}"


@pytest.mark.parametrize("examples", [0, 7])
def test_only_the_first_examples_are_kept(tmp_path, examples):
    experiment = make_experiment("digits", score={"examples": examples})
    train_here(tmp_path, experiment)
    maps = read_table(score_here(tmp_path, experiment).folder / "attention.parquet")
    assert maps.id.tolist() == list(range(examples))
    assert [list(grid) for grid in maps.grid] == [[3, 3]] * examples


def test_damaged_weights_are_named(tmp_path):
    experiment = make_experiment()
    train_here(tmp_path, experiment)
    next(tmp_path.glob("runs/x/*/weights.safetensors")).write_bytes(b"short")
    with pytest.raises(InputError, match=r"weights\.safetensors: corrupt"):
        score_here(tmp_path, experiment)


def test_sdc_score_on_the_attention_file_gives_the_runs_file(scored, capsys):
    results = scored[2]
    file, by = results.folder / "attention.parquet", ["variant", "seed"]
    score_files([file], None, FileOptions(), None, by, in_json=True)
    groups = json.loads(capsys.readouterr().out)["groups"]
    runs = results.runs.query("split == 'test'").to_dict("records")
    assert len(groups) == len(runs) == 6
    for group, run in zip(groups, runs, strict=True):
        assert group.pop("by") == {"variant": run["variant"], "seed": run["seed"]}
        assert group.pop("verdicts").keys() == group.pop("sizes").keys()
        assert len(group) == 22
        assert group == pytest.approx({name: run[name] for name in group}, abs=1e-12)


def test_ft_by_class_comes_from_that_class_alone(scored):
    results = scored[2]
    maps = pd.read_parquet(results.folder / "attention.parquet").query("variant == 'SM-0'")
    hits = np.stack(maps.attention).argmax(1) == np.stack(maps.evidence).argmax(1)
    expected = maps.assign(hit=hits).groupby(["seed", "label"]).hit.mean()
    found = results.detail("classes").query("variant == 'SM-0'").groupby(["seed", "label"])
    assert found.ft.mean().to_dict() == pytest.approx(expected.to_dict())


@pytest.mark.parametrize(
    ("setting", "column", "values"),
    [("segments", "segments", [2, 5]), ("seed", "data_seed", [0, 7])],
)
def test_each_case_of_a_sweep_equals_its_own_experiment(tmp_path, setting, column, values):
    settings = {"lr": [0.001, 0.01], "epochs": 1}
    sweep = make_experiment(data={setting: values[::-1]}, **settings)
    alone = make_experiment(data={setting: values[1]}, **settings)
    train_here(tmp_path / "sweep", sweep)
    train_here(tmp_path / "alone", alone)
    results, expected = score_here(tmp_path / "sweep", sweep), score_here(tmp_path / "alone", alone)
    assert list(results.cases) == values
    assert results.cases[values[1]].summary == expected.summary
    last = results.runs[results.runs[column] == values[1]].drop(columns=column)
    pd.testing.assert_frame_equal(last.reset_index(drop=True), expected.runs)
    maps = read_table(results.folder / "attention.parquet")
    assert maps[column].value_counts().to_dict() == dict.fromkeys(values, 120)
    assert f"SM-0, at {setting}={values[1]}" in ExperimentResults(results)._repr_html_()
