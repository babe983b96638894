import itertools

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from sdc.tasks.core.errors import InputError
from sdc.tasks.metrics.intervals import estimate, summarise
from sdc.tasks.metrics.interventions import overrides
from sdc.tasks.metrics.measures import LOCALISATION, score_queries

shares = st.sampled_from([0, 0.1, 0.25, 0.5, 1])
queries = st.lists(st.tuples(shares, shares), min_size=1, max_size=5).filter(
    lambda pairs: any(evidence for _, evidence in pairs)
)


def one(attention, evidence, valid=None):
    scores = score_queries([attention], [evidence], valid and [valid])
    return {name: values[0] for name, values in scores.items()}


def test_an_example_worked_by_hand():
    assert one([0.5, 0.5, 0, 0], [1, 0, 0, 0]) == pytest.approx(
        {
            **{"ft": 0.5, "mass": 0.5, "cosine": 0.7071, "nnz": 2, "dist": 0.7071},
            **{"entropy": 1, "spread": 0.5, "ft_chance": 0.25, "mass_chance": 0.25},
            "cosine_chance": 0.3536,
        },
        abs=1e-4,
    )


@pytest.mark.parametrize(("attention", "score"), [([0, 7, 0], 1), ([7, 0, 0], 0)])
def test_perfect_and_wrong_maps(attention, score):
    scores = one(attention, [0, 1, 0])
    assert [scores[x] for x in ("ft", "mass", "cosine", "dist", "entropy")] == [score] * 3 + [0, 0]


@pytest.mark.parametrize("level", [0, 1e-320, 0.3, 1e308])
def test_flat_attention_scores_chance(level):
    scores = one([level] * 4, [1, 0.5, 0, 0])
    for name in ("ft", "mass", "cosine"):
        assert scores[name] == pytest.approx(scores[f"{name}_chance"])
    assert (scores["ft"], scores["spread"]) == (0.375, 1)


@given(queries)
def test_chance_is_the_mean_over_all_shuffles(pairs):
    attention, evidence = zip(*pairs, strict=True)
    shuffles = list(itertools.permutations(attention))
    scores = score_queries(shuffles, [evidence] * len(shuffles))
    for name in ("ft", "mass", "cosine"):
        assert scores[name].mean() == pytest.approx(scores[f"{name}_chance"][0])


@given(queries)
def test_padding_is_the_same_as_removing(pairs):
    attention, evidence = map(list, zip(*pairs, strict=True))
    padded = one([9, *attention, np.nan], [1, *evidence, -1], [0, *[1] * len(pairs), 0])
    assert padded == pytest.approx(one(attention, evidence))


def test_sparsity_against_direct_formulas():
    a = np.random.default_rng(0).dirichlet([0.3] * 7, size=50)
    scores = score_queries(a * 3, np.ones_like(a))
    assert scores["entropy"] == pytest.approx(stats.entropy(a, base=2, axis=1))
    assert scores["dist"] == pytest.approx(np.linalg.norm(a[:, None] - np.eye(7), axis=2).min(1))
    assert scores["nnz"].tolist() == (a > 0.01).sum(1).tolist()


def test_cosine_equals_the_cosine_over_pixels():
    random = np.random.default_rng(0)
    grid, mask = random.random((2, 3)), random.random((8, 15)) < 0.3
    upsampled = np.kron(grid, np.ones((4, 5)))
    over_pixels = (upsampled * mask).sum() / np.linalg.norm(upsampled) / np.sqrt(mask.sum())
    evidence = mask.reshape(2, 4, 3, 5).mean((1, 3))
    assert one(grid.ravel(), evidence.ravel())["cosine"] == pytest.approx(over_pixels)


def test_a_query_without_evidence_has_no_localisation():
    scores = one([0.5, 0.5], [0, 0])
    assert {name for name, value in scores.items() if np.isnan(value)} == set(LOCALISATION)


@pytest.mark.parametrize(
    ("attention", "evidence", "message"),
    [
        ([1, -0.1], [1, 0], r"attention\[0, 1\] is -0.1"),
        ([np.inf, 1], [1, 0], r"attention\[0, 0\] is inf"),
        ([1, 1], [np.nan, 0], r"evidence\[0, 0\] is nan"),
        ([1, 1], [0, 2], r"evidence\[0, 1\] is 2"),
        ([1, 1], [1, 0, 0], "one shape"),
    ],
)
def test_bad_values_are_named(attention, evidence, message):
    with pytest.raises(InputError, match=message):
        one(attention, evidence)


def test_interventions():
    attention = np.array([[0.5, 0.3, 0.2, 0], [1, 0, 0, 0]])
    evidence = np.array([[1, 0.5, 0, 0], [1, 0, 0, 0]])
    edited = overrides(attention, evidence, np.array([[True, True, True, False]] * 2))
    assert edited["accuracy_oracle"][0] == pytest.approx([2 / 3, 1 / 3, 0, 0])
    assert edited["accuracy_uniform"][0] == pytest.approx([1 / 3, 1 / 3, 1 / 3, 0])
    assert edited["accuracy_masked"][0] == pytest.approx([0, 3 / 7, 4 / 7, 0])
    assert edited["accuracy_masked"][1] == pytest.approx([0, 0.5, 0.5, 0])


def test_intervals_are_students_t():
    # t(0.975, 2 degrees of freedom) = 4.302653, and the deviation is 0.1.
    expected = {"mean": 0.8, "low": 0.8 - 0.248414, "high": 0.8 + 0.248414}
    assert estimate(pd.Series([0.7, 0.8, 0.9])) == pytest.approx(expected, abs=1e-6)
    assert estimate(pd.Series([0.7])) == {"mean": 0.7, "low": None, "high": None}
    assert estimate(pd.Series([np.nan])) == {"mean": None, "low": None, "high": None}


def test_a_diverged_run_is_counted_and_left_out_of_the_mean():
    statuses = {"seed": [0, 1, 2], "status": ["ok", "diverged", "ok"], "ft": [0.2, 0.9, 0.4]}
    summary = summarise(pd.DataFrame({"variant": "A", "split": "test", **statuses}), ["ft"])["A"]
    assert summary["runs"] == {"ok": 2, "diverged": 1, "failed": 0}
    assert summary["test"]["ft"]["mean"] == pytest.approx(0.3)
