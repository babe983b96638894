import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sdc.tasks.metrics.judge import decide, judge, strongest_rival
from sdc.tasks.metrics.measures import score_queries
from sdc.tasks.metrics.rivals import UsualEvidence, rival_masses
from sdc.tasks.metrics.salience import of_pictures, over_cells

SIDE, COUNT = 7, 400
CELLS = np.indices((SIDE, SIDE)).reshape(2, -1).T
VALID = np.ones((COUNT, SIDE**2), bool)


def photographs(seed):
    """The evidence of objects near the centre, and pictures in which they are brighter."""
    random = np.random.default_rng(seed)
    centres = random.normal(SIDE // 2, 0.8, (COUNT, 1, 2))
    evidence = (2.2 - np.linalg.norm(CELLS - centres, axis=-1)).clip(0, 1)
    return evidence, 0.4 * evidence + random.random(evidence.shape)


def judged(attention):
    (evidence, brightness), usual = photographs(0), UsualEvidence()
    usual.add(photographs(1)[0], VALID)
    attention = np.broadcast_to(attention(evidence, brightness), VALID.shape)
    orders = {
        "place": np.broadcast_to(usual.order(SIDE**2), VALID.shape),
        "salience": brightness,
        "untrained": np.random.default_rng(2).random(VALID.shape),
    }
    return judge(
        score_queries(attention, evidence) | rival_masses(attention, evidence, VALID, orders)
    )


@pytest.mark.parametrize("power", [0.25, 1, 4, 16, 64])
def test_sharpness_alone_earns_nothing(power):
    centre = np.exp(-np.square(CELLS - SIDE // 2).sum(-1) / 8)
    noise = np.random.default_rng(3).random(VALID.shape)
    for blind in (centre, noise):
        assert judged(lambda *_, x=blind: x**power)["verdicts"]["points"] == "no"
    assert judged(lambda _, brightness: brightness**power)["verdicts"]["learned"] == "no"


def test_a_map_that_knows_the_evidence_points_and_learned_to():
    found = judged(lambda evidence, _: evidence + 0.05)
    assert found["verdicts"] == {"points": "yes", "learned": "yes", "used": None}
    assert found["leads"]["ceiling"]["mean"] == 0
    assert strongest_rival("points", found["leads"]) == "place"
    assert [*found["reasons"]] == ["used"]


def test_it_says_when_the_data_or_the_map_leaves_little_to_win():
    reasons = judged(lambda _, brightness: brightness**4)["reasons"]
    assert reasons["points"].startswith("Place alone comes near the ceiling")
    flat = judged(lambda *_: 1.0)
    assert (flat["verdicts"]["points"], "so flat" in flat["reasons"]["points"]) == ("no", True)


def test_what_cannot_be_tested_has_no_verdict_and_a_reason():
    found = judge({"mass": [0.9, 0.8], "mass_chance": [0.1] * 2, "place_mass": [0.1] * 2})
    assert found["verdicts"] == {"points": "yes", "learned": None, "used": None}
    assert "takes the model" in found["reasons"]["learned"]
    nothing = judge({"mass": [np.nan], "mass_chance": [np.nan]})
    assert {*nothing["reasons"].values()} == {"No test query has any evidence."}


@pytest.mark.parametrize(
    ("leads", "verdict"),
    [
        ([(0.2, 0.1), (0.011, 0.01)], "yes"),
        ([(0.2, 0.1), (0.009, 0.005)], "unclear"),
        ([(0.2, 0.3), (0.2, 0.1)], "unclear"),
        ([(0.2, 0.3), (0.005, 0.001)], "no"),
        ([(0.9, None)], "unclear"),
    ],
)
def test_the_rule(leads, verdict):
    leads = [{"mean": x, "low": m and x - m, "high": m and x + m} for x, m in leads]
    assert decide(leads) == verdict


@given(st.lists(st.tuples(*[st.integers(0, 2)] * 3), min_size=1, max_size=5))
def test_a_rival_is_the_same_weights_in_its_order_with_every_way_to_break_a_tie(segments):
    weights, evidence, order = np.array([*segments, (9, 2, 9)]).T / 2  # the last is padding
    valid, real = np.arange(len(weights)) < len(segments), slice(-1)
    found = rival_masses(weights[None], evidence[None], valid[None], {"x": order[None]})
    masses = [
        score_queries([np.sort(weights[real])], [evidence[[*turn]]])["mass"][0]
        for turn in itertools.permutations(range(len(segments)))
        if (np.diff(order[[*turn]]) >= 0).all()
    ]
    assert found["x_mass"][0] == pytest.approx(np.mean(masses), nan_ok=True)
    assert not found["ceiling_mass"][0] < max(masses) - 1e-9


def test_the_usual_evidence_of_rows_of_any_length():
    usual = UsualEvidence()
    usual.add(np.array([[1, 0], [0, 0]]), np.ones((2, 2), bool))  # the second has none
    usual.add(np.array([[0, 1, 0.5], [1, 0, 9]]), np.array([[1, 1, 1], [1, 1, 0]], bool))
    assert usual.order(4) == pytest.approx([2 / 3, 1 / 3, 0.5, 0])


def test_salience_on_a_wide_picture():
    picture = np.zeros((4, 6, 1))
    picture[:2, 4:], picture[2, :2] = 10, 8
    brightness, contrast, apart = of_pictures(picture, (2, 3))
    assert (brightness.tolist(), contrast.tolist()) == ([0, 0, 10, 4, 0, 0], [0, 0, 0, 16, 0, 0])
    assert apart.argsort()[-2:].tolist() == [3, 2]
    assert over_cells(picture[:1, 3:5], (2, 4))[:, 0].tolist() == [0, 0, 10, 10] * 2
