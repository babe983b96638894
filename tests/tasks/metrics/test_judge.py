import itertools

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.linear_model import LogisticRegression

from sdc.tasks.metrics.judge import Trial, decide, judge
from sdc.tasks.metrics.margins import class_margins, share_left
from sdc.tasks.metrics.measures import score_queries
from sdc.tasks.metrics.places import FOLDS, UsualValues
from sdc.tasks.metrics.rivals import Block, Rivals, by_rank, score_rivals
from sdc.tasks.metrics.salience import of_pictures, over_cells
from sdc.tasks.metrics.salience_fit import fit_logistic
from sdc.tasks.metrics.verdicts import Findings

SIDE, COUNT = 7, 400
CELLS = np.indices((SIDE, SIDE)).reshape(2, -1).T


def photographs():
    """The evidence of objects near the centre, and pictures in which they are brighter."""
    random = np.random.default_rng(0)
    centres = random.normal(SIDE // 2, 0.8, (COUNT, 1, 2))
    evidence = (2.2 - np.linalg.norm(CELLS - centres, axis=-1)).clip(0, 1)
    return evidence, 0.4 * evidence + random.random(evidence.shape)


def scored(attention, evidence, grid=None, **more):
    block = Block(np.arange(len(evidence)), grid or (1, evidence.shape[1]), attention, evidence)
    rivals = score_rivals(Rivals(block.ids), lambda: [block._replace(**more)])
    return rivals.assign(**score_queries(attention, evidence))


def judged(attention):
    evidence, brightness = photographs()
    attention = np.broadcast_to(attention(evidence, brightness), evidence.shape)
    untrained = np.random.default_rng(2).random((COUNT, 3, SIDE**2))
    cues = brightness[:, None]
    return judge(scored(attention, evidence, (SIDE, SIDE), cues=cues, untrained=untrained))


def words(found):
    return {key: x.word for key, x in found.verdicts.items()}


@pytest.mark.parametrize("power", [0.25, 1, 4, 16, 64])
def test_sharpness_alone_earns_nothing(power):
    centre = np.exp(-np.square(CELLS - SIDE // 2).sum(-1) / 8)
    noise = np.random.default_rng(3).random((COUNT, SIDE**2))
    for blind in (centre, noise):
        assert words(judged(lambda *_, x=blind: x**power))["points"] == "no"
    assert words(judged(lambda _, brightness: brightness**power))["learned"] == "no"


def test_a_map_that_knows_the_evidence_points_and_learned_to():
    found = judged(lambda evidence, _: evidence + 0.05)
    assert words(found) == {"points": "yes", "learned": "yes", "used": None, "faithful": None}
    assert found.leads["ceiling"]["mean"] == pytest.approx(0)
    assert [found.strongest_rival(x) for x in ("points", "learned")] == ["place", "salience"]
    place = found.leads["place"]
    assert found.verdicts["points"].size["mean"] == pytest.approx(
        place["mean"] / (1 - place["rival"])
    )
    assert Findings.from_json(found.as_json()) == found


def test_it_says_when_the_data_or_the_map_leaves_little_to_win():
    points = judged(lambda _, brightness: brightness**4).verdicts["points"]
    assert points.reason.startswith("There is little room to beat a map of where")
    word, _, reason = judged(lambda *_: 1.0).verdicts["points"]
    assert (word, "are flat" in reason) == ("no", True)


def test_what_cannot_be_tested_has_no_verdict_and_a_reason():
    evidence = photographs()[0]
    found = judge(scored(evidence, evidence))
    assert words(found) == {"points": "yes", "learned": None, "used": None, "faithful": None}
    assert "needs the model" in found.verdicts["learned"].reason
    nothing = judge(scored(evidence, 0 * evidence))
    assert nothing.verdicts["points"] == (None, None, "No test query has any evidence.")


@pytest.mark.parametrize(
    ("mean", "margin", "word"),
    [
        (0.051, 0.05, "yes"),
        (0.049, 0.01, "unclear"),
        (0.2, 0.3, "unclear"),
        (0.04, 0.005, "no"),
        (0.9, None, "unclear"),
    ],
)
def test_the_rule(mean, margin, word):
    lead = {"mean": mean, "low": margin and mean - margin, "high": margin and mean + margin}
    assert decide(lead, 0.05) == word


@pytest.mark.parametrize(
    ("cost", "control", "word"),
    [(0.3, 0, "yes"), (-0.3, 0, "yes"), (0, 0.3, "no"), (0.3, 0.3, "no"), (-0.3, -0.6, "no")],
)
def test_use_takes_a_cost_of_its_own_beyond_that_of_other_segments(cost, control, word):
    used = judge(pd.DataFrame({"cost": [cost] * 99, "cost_random": control})).verdicts["used"]
    assert (used.word, used.size["mean"]) == (word, pytest.approx(cost))


def test_looking_again_widens_the_interval():
    costs = pd.DataFrame({"cost": np.random.default_rng(0).normal(0, 0.3, 98), "cost_random": 0})
    once, thrice = (judge(costs, Trial(looks=x)).verdicts["used"].size for x in (1, 3))
    widening = (thrice["high"] - thrice["low"]) / (once["high"] - once["low"])
    assert widening == pytest.approx(stats.t.ppf(0.05 / 6, 99) / stats.t.ppf(0.05 / 2, 99))


def test_a_lead_must_clear_the_spread_of_the_untrained_seeds():
    random = np.random.default_rng(0)
    evidence = np.eye(16)[random.integers(16, size=COUNT)]
    noise, cues = random.random((5, COUNT, 16)), random.random((COUNT, 1, 16))
    attention, found = np.exp(9 * (random.random(evidence.shape) + 0.7 * evidence)), []
    for liking in ([0.3] * 5, [-1, 0.7, -1, 0.7, -1]):  # either way, a mean hit rate of a third
        untrained = (noise + np.reshape(liking, (5, 1, 1)) * evidence).swapaxes(0, 1)
        found.append(judge(scored(attention, evidence, cues=cues, untrained=untrained)))
    assert [words(x)["learned"] for x in found] == ["yes", "unclear"]


@pytest.mark.parametrize(
    ("on_mentions", "word"),
    [((1, 1), "no"), ((1, 0), "no"), ((0.5, 0.5), "mixed"), ((0.1, 0.1), "yes")],
)
def test_a_head_that_weighs_every_name_alike_has_not_learned(on_mentions, word):
    """The right name has the weight 1, and the wrong one is mentioned twice."""
    random = np.random.default_rng(0)
    roles = random.permuted(np.tile([-1, 1, 2, *[0] * 14], (COUNT, 1)), axis=1)
    attention = np.array([0, *on_mentions, 1])[roles] + 0.01
    blind = dict(zip(("cues", "untrained"), random.random((2, COUNT, 1, 17)), strict=True))
    found = judge(scored(attention, 1.0 * (roles < 0), foils=roles.clip(0, 1), **blind))
    assert (words(found)["points"], words(found)["learned"]) == ("yes", word)
    assert found.strongest_rival("learned") == "foil"


@given(st.lists(st.tuples(*[st.integers(0, 2)] * 3), min_size=1, max_size=5))
def test_a_rival_is_the_same_weights_in_its_order_with_every_way_to_break_a_tie(segments):
    weights, evidence, order = np.array(segments).T / 2
    [found] = scored(weights[None], evidence[None], untrained=order[None, None]).to_dict("records")
    masses = [
        score_queries([np.sort(weights)], [evidence[[*turn]]])["mass"][0]
        for turn in itertools.permutations(range(len(segments)))
        if (np.diff(order[[*turn]]) >= 0).all()
    ]
    assert found["untrained_mass"] == pytest.approx(np.mean(masses), nan_ok=True)
    assert not found["ceiling_mass"] < max(masses) - 1e-9
    assert not found["floor_mass"] > min(masses) + 1e-9


def test_weights_by_rank_worked_by_hand():
    weights = np.array([[1, 9, 1, 3]])
    for evidence, scores in (([0, 1, 0, 0], [7, 24, 7, 12]), ([1, 1, 0, 0], [27, 60, 27, 40])):
        for power in (1, 0.25):
            [found] = by_rank(weights**power, np.array([evidence], float))
            assert found == pytest.approx(np.divide(scores, sum(scores)))


@pytest.mark.parametrize(("rows", "apart"), [(2, 1), (60, 0), (2000, 0.5), (2000, 50)])
def test_the_logistic_fit_is_scikit_learns(rows, apart):
    labels = np.arange(rows) % 2
    features = np.random.default_rng(0).normal(apart * labels[:, None], size=(rows, 6))
    features[:, 1], features[:, 2] = features[:, 0], 0
    expected = LogisticRegression(solver="newton-cholesky").fit(features, labels).coef_[0]
    assert fit_logistic(features, labels) == pytest.approx(expected, abs=1e-9)


def test_the_usual_values_of_rows_of_any_length_leave_out_their_own_fold():
    usual = UsualValues()
    usual.add(np.array([[1, 0], [1, 1]]), (1, 2), np.array([1, 0]))
    usual.add(np.array([[0, 0, 0.5, 1]]), (1, 4), np.array([2]))
    relative, start, end = usual.orders((1, 4))
    assert relative.shape == (FOLDS, 4)
    expected = [[0.5, 0.5, 0.25, 0.5], [0.5, 0, 0.5, 1], [0, 0, 0.75, 0.5]]
    np.testing.assert_allclose([relative[0], start[0], end[0]], expected)


@given(st.integers(0, 99), st.integers(2, 5))
def test_a_margin_ignores_shifts_and_scales_and_a_blank_input_has_none(seed, classes):
    random, answers = np.random.default_rng(seed), np.arange(30) % classes
    logits = 5 * np.eye(classes)[answers] + random.normal(size=(30, classes))
    margins, centred = class_margins(logits, answers), logits - logits.mean(1, keepdims=True)
    assert margins.mean() == pytest.approx((centred - centred.mean(0))[range(30), answers].mean())
    moved = logits / 4 + random.normal(size=(30, 1)) + random.normal(size=classes)
    assert share_left(class_margins(moved, answers), margins) == pytest.approx([0.25] * 30)
    assert class_margins(logits[[0] * 30], answers) == pytest.approx([0] * 30)


def test_salience_on_a_wide_picture():
    picture = np.zeros((4, 6, 1))
    picture[:2, 4:], picture[2, :2] = 10, 8
    brightness, contrast, apart = of_pictures(picture, (2, 3))
    assert (brightness.tolist(), contrast.tolist()) == ([0, 0, 10, 4, 0, 0], [0, 0, 0, 16, 0, 0])
    assert apart.argsort()[-2:].tolist() == [3, 2]
    assert over_cells(picture[:1, 3:5], (2, 4))[:, 0].tolist() == [0, 0, 10, 10] * 2
