import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from sdc.tasks.metrics.comparisons import compare_variants, holm, significance, summarise
from sdc.tasks.metrics.intervals import Measurement, balanced
from sdc.tasks.report.numbers import format_difference


def measured(scores, groups=None, metric="ft"):
    """Of [seeds, examples]."""
    seed, example = np.indices(np.shape(scores)).reshape(2, -1)
    group = example if groups is None else np.asarray(groups)[example]
    table = pd.DataFrame({"seed": seed, "group": group, metric: np.ravel(scores)})
    return Measurement.of(table, metric)


def half_width(values):
    return np.ptp(stats.ttest_1samp(values, 0).confidence_interval()) / 2


def against_base(roles=(), **variants):
    rows = [
        {"variant": name, "seed": seed, "accuracy": 1, "ft": x, "mass": x}
        for name, values in variants.items()
        for seed, x in enumerate(values)
    ]
    runs = pd.DataFrame(rows).sample(frac=1, random_state=0)
    found = compare_variants(runs, runs, "base", dict.fromkeys(variants) | dict(roles))
    return {name: x["ft"] for name, x in found.items()}


def test_the_two_half_widths_add_in_quadrature():
    scores = np.random.default_rng(0).uniform(0.3, 0.7, (3, 40))
    found = measured(scores).estimate()
    examples = np.append(scores.mean(0), [0, 1])
    margin = math.hypot(half_width(scores.mean(1)), half_width(examples))
    ends = examples.mean() - margin, examples.mean() + margin
    assert [*found.values()] == pytest.approx([scores.mean(), *ends])


def test_one_seed_has_the_examples_interval_and_one_example_the_seeds():
    # t(0.975, 2 degrees of freedom) = 4.302653, and the deviation is 0.1.
    expected = pytest.approx({"mean": 0.5, "low": 0.251586, "high": 0.748414}, abs=1e-6)
    with_ends = stats.ttest_1samp([0, 0.4, 0.5, 0.6, 1], 0).confidence_interval()
    assert [*measured([[0.4, 0.5, 0.6]]).estimate().values()] == pytest.approx([0.5, *with_ends])
    assert measured([[0.4], [0.5], [0.6]]).estimate() == expected
    assert measured([[0.7]]).estimate() == {"mean": 0.7, "low": None, "high": None}
    assert measured([[np.nan]]).estimate() == {"mean": None, "low": None, "high": None}


def test_examples_that_all_agree_leave_about_three_in_their_number():
    assert measured([[0] * 200]).estimate() == {
        "mean": 0,
        "low": 0,
        "high": pytest.approx(3 / 200, rel=0.05),
    }


def test_more_queries_of_the_same_images_do_not_narrow_it():
    scores = np.random.default_rng(0).random((2, 30))
    repeated = measured(scores.repeat(5, 1), np.arange(30).repeat(5))
    assert repeated.estimate() == pytest.approx(measured(scores).estimate())


def test_groups_of_unlike_size_give_the_bootstraps_error():
    random = np.random.default_rng(0)
    sizes, means = random.integers(1, 9, 300), random.random(300)
    picks = random.integers(300, size=(4000, 300))
    resampled = (sizes * means)[picks].sum(1) / sizes[picks].sum(1)
    found = measured([means.repeat(sizes)], np.arange(300).repeat(sizes)).estimate()
    assert found["high"] - found["mean"] == pytest.approx(1.968 * resampled.std(), rel=0.05)


def test_a_mean_over_classes_has_the_error_of_its_rarest():
    scores, classes = np.array([0, 1] * 10 + [1] * 180, float), np.arange(200) >= 20
    values = balanced(scores, classes)
    assert (values.mean(), values.std() / 200**0.5) == pytest.approx((0.75, 0.5 * 0.5 / 20**0.5))


@given(st.lists(st.lists(st.sampled_from([0, 0.01, 0.9, 1]), min_size=3, max_size=3), min_size=2))
def test_no_interval_leaves_the_range(scores):
    own = measured(scores)
    for measurement, least in ((own, 0), (own - measured(np.subtract(1, scores)), -1)):
        found = measurement.estimate()
        assert least <= found["low"] <= found["mean"] <= found["high"] <= 1


def test_a_measure_that_is_no_share_is_not_cut_to_one():
    assert measured([[2.0], [3.0]], metric="a user's").estimate()["high"] > 8
    assert measured([[0.2], [0.9]], metric="loss").estimate()["high"] > 4


def test_a_diverged_run_is_counted_and_left_out_of_the_mean():
    runs = {"seed": [0, 1, 2], "status": ["ok", "diverged", "ok"], "ft": [0.2, 0.9, 0.4]}
    runs = pd.DataFrame({"split": "test", **runs})
    summary = summarise(runs, runs, ["ft"])
    assert summary["runs"] == {"ok": 2, "diverged": 1, "failed": 0}
    assert summary["test"]["ft"]["mean"] == pytest.approx(0.3)


def test_holm_worked_by_hand():
    adjusted = holm(np.array([0.04, np.nan, 0.01, 0.03, 0.005, 0.9]))
    np.testing.assert_allclose(adjusted, [0.09, np.nan, 0.04, 0.09, 0.025, 0.9])


def test_pairing_finds_a_small_gain_among_wide_seeds():
    base, mine = [0.2, 0.5, 0.8, 0.4], [0.22, 0.53, 0.82, 0.43]
    found, reference = against_base(base=base, mine=mine)["mine"], stats.ttest_rel(mine, base)
    assert (found["low"], found["high"]) == pytest.approx(reference.confidence_interval())
    assert (found["p"], found["verdict"]) == (pytest.approx(reference.pvalue), "higher")
    assert against_base(base=mine, mine=base)["mine"]["verdict"] == "lower"


def test_more_contenders_take_a_marginal_verdict_away_and_controls_do_not():
    base, mine = [0.5] * 3, [0.6, 0.64, 0.57]
    variants = {"base": base, "mine": mine, "other": [0.4, 0.6, 0.5], "same": base}
    crowded = against_base(**variants)
    assert crowded["mine"]["low"] > 0
    assert [found["verdict"] for found in crowded.values()] == [None] * 3
    controls = {"other": "control", "same": "control"}
    assert against_base(controls, **variants)["mine"]["verdict"] == "higher"


def test_a_lost_seed_leaves_its_pair_out_and_one_pair_is_never_significant():
    found = against_base(base=[0.1, np.nan, 0.3], mine=[np.nan, 0.9, 0.8], dead=[np.nan] * 3)
    nothing = dict.fromkeys(("low", "high", "p", "verdict")) | {"less": "base", "metric": "ft"}
    assert found["mine"] == {"map": "mine", "mean": pytest.approx(0.5), "pairs": 1, **nothing}
    assert found["dead"] == {"map": "dead", "mean": None, "pairs": 0, **nothing}
    [found] = significance({"": measured([[0.9, 0.8] * 50]) - measured([[0.1] * 100])}).values()
    assert (found["low"] > 0, found["verdict"]) == (True, None)
    assert format_difference(found)[1:] == ["–", "untested"]


def test_rounding_is_no_difference():
    assert against_base(base=[0.3] * 3, mine=[0.1 + 0.2] * 3)["mine"]["verdict"] is None


@given(st.integers(0, 10_000), st.floats(0, 0.3))
def test_a_lone_difference_is_significant_just_when_its_interval_leaves_out_zero(seed, lead):
    first, second = np.random.default_rng(seed).uniform(0, 0.7, (2, 3, 20))
    [found] = significance({"": measured(first + lead) - measured(second)}).values()
    assert (found["verdict"] is None) == (found["low"] <= 0 <= found["high"])


def share_called_different(seeds, examples, by_seed, by_example, lead=0.0, trials=1000):
    """Two methods' right answers. Each has its own luck with a seed, and with an example."""
    random, called = np.random.default_rng([seeds, examples]), 0
    layout = dict(zip(("seed", "group"), np.indices((seeds, examples)).reshape(2, -1), strict=True))
    table = pd.DataFrame(layout)
    for _ in range(trials):
        pair = []
        for skill in (0.6 + lead, 0.6):
            luck = by_seed * random.normal(size=(seeds, 1))
            luck = luck + by_example * random.choice([-1, 1], examples)
            table["ft"] = (random.random(luck.shape, np.float32) < skill + luck).ravel()
            pair.append(Measurement.of(table, "ft"))
        found = (pair[0] - pair[1]).estimate()
        called += not found["low"] <= 0 <= found["high"]
    return called / trials


# The presets have 2, 3, 5 or 10 seeds, and from 200 test examples up.
@pytest.mark.parametrize(
    ("seeds", "examples"), [(2, 2000), (3, 200), (3, 1000), (5, 3000), (10, 3000)]
)
@pytest.mark.parametrize(("by_seed", "by_example"), [(0, 0), (0.05, 0), (0, 0.39), (0.01, 0.3)])
def test_equal_methods_are_seldom_called_different(seeds, examples, by_seed, by_example):
    assert share_called_different(seeds, examples, by_seed, by_example) <= 0.06


@pytest.mark.parametrize(("seeds", "lead"), [(3, 0.12), (5, 0.06)])
def test_a_real_lead_is_found(seeds, lead):
    assert share_called_different(seeds, 1000, 0.01, 0.2, lead, trials=200) >= 0.8
