import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import ttest_rel

from sdc.tasks.metrics.intervals import compare, holm


def against_base(**variants):
    rows = [
        {"variant": name, "seed": seed, "split": split, "accuracy": 1, "ft": x * scale, "mass": x}
        for name, values in variants.items()
        for seed, x in enumerate(values)
        for split, scale in (("test", 1), ("train", 0))
    ]
    shuffled = pd.DataFrame(rows).sample(frac=1, random_state=0)
    return {name: found["ft"] for name, found in compare(shuffled, "base").items()}


def test_holm_worked_by_hand():
    adjusted = holm(np.array([0.04, np.nan, 0.01, 0.03, 0.005, 0.9]))
    np.testing.assert_allclose(adjusted, [0.09, np.nan, 0.04, 0.09, 0.025, 0.9])


def test_pairing_finds_a_small_gain_among_wide_seeds():
    base, mine = [0.2, 0.5, 0.8, 0.4], [0.22, 0.53, 0.82, 0.43]
    found, reference = against_base(base=base, mine=mine)["mine"], ttest_rel(mine, base)
    assert (found["low"], found["high"]) == pytest.approx(reference.confidence_interval())
    assert (found["p"], found["verdict"]) == (pytest.approx(reference.pvalue), "higher")
    assert against_base(base=mine, mine=base)["mine"]["verdict"] == "lower"


def test_more_comparisons_take_a_marginal_verdict_away():
    base, mine = [0.5] * 3, [0.6, 0.64, 0.57]
    assert against_base(base=base, mine=mine)["mine"]["verdict"] == "higher"
    crowded = against_base(base=base, mine=mine, other=[0.4, 0.6, 0.5], same=base)
    assert crowded["mine"]["low"] > 0
    assert [found["verdict"] for found in crowded.values()] == [None] * 3


def test_a_lost_seed_leaves_its_pair_out_and_one_pair_settles_nothing():
    found = against_base(base=[0.1, np.nan, 0.3], mine=[np.nan, 0.9, 0.8], dead=[np.nan] * 3)
    nothing = dict.fromkeys(("low", "high", "p", "verdict"))
    assert found["mine"] == {"mean": pytest.approx(0.5), "pairs": 1, **nothing}
    assert found["dead"] == {"mean": None, "pairs": 0, **nothing}


def test_rounding_is_no_difference():
    assert against_base(base=[0.3] * 3, mine=[0.1 + 0.2] * 3)["mine"]["verdict"] is None


@given(st.lists(st.tuples(*[st.integers(0, 20)] * 3), min_size=2, max_size=6))
def test_no_winner_is_named_when_the_interval_holds_zero(seeds):
    base, first, second = np.array(seeds).T / 20
    for found in against_base(base=base, first=first, second=second).values():
        assert found["verdict"] is None or not found["low"] <= 0 <= found["high"]
