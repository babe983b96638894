import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.metrics import average_precision_score, jaccard_score, roc_auc_score

from sdc.tasks.core.errors import InputError
from sdc.tasks.inspect.edits import as_attention
from sdc.tasks.metrics.focus import focus_true
from sdc.tasks.metrics.interventions import block, choose_blocks, choose_removals, overrides
from sdc.tasks.metrics.measures import LOCALISATION, score_queries

EXACT = ("ft", "mass", "cosine", "hit", "average_precision", "auroc")
shares = st.sampled_from([0, 0.1, 0.25, 0.5, 1])
queries = st.lists(st.tuples(shares, shares), min_size=1, max_size=5).filter(
    lambda pairs: any(evidence for _, evidence in pairs)
)


def blocks(attention, evidence, valid, random):
    blocked, testable = choose_blocks(evidence, valid, random)
    return {name: block(attention, x, valid) for name, x in blocked.items()}, testable


def one(attention, evidence, valid=None):
    scores = score_queries([attention], [evidence], valid and [valid])
    return {name: values[0] for name, values in scores.items()}


def test_an_example_worked_by_hand():
    assert one([0.5, 0.5, 0, 0], [1, 0, 0, 0]) == pytest.approx(
        {
            **{"ft": 0.5, "mass": 0.5, "cosine": 0.7071, "nnz": 2, "dist": 0.7071},
            **{"entropy": 1, "spread": 0.5, "ft_chance": 0.25, "mass_chance": 0.25},
            **{"cosine_chance": 0.3536, "ft_ceiling": 1, "hit": 0.5, "hit_chance": 0.25},
            **{"average_precision": 0.5, "average_precision_chance": 0.375, "auroc": 5 / 6},
            **{"auroc_chance": 0.5, "iou": 0.5, "iou_chance": 0.25},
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
    for name in (*EXACT, "iou"):
        assert scores[name] == pytest.approx(scores[f"{name}_chance"])
    assert (scores["ft"], scores["spread"]) == (0.375, 1)


@given(queries)
def test_chance_is_the_mean_over_all_shuffles(pairs):
    attention, evidence = zip(*pairs, strict=True)
    shuffles = list(itertools.permutations(attention))
    scores = score_queries(shuffles, [evidence] * len(shuffles))
    for name in EXACT:
        assert scores[name].mean() == pytest.approx(scores[f"{name}_chance"][0], nan_ok=True)
    assert scores["iou"].mean() == pytest.approx(scores["iou_chance"][0], abs=0.005)


@pytest.mark.parametrize("levels", [2, 5, 10**6])
def test_the_ranking_measures_are_scikit_learns_over_pixels(levels):
    random = np.random.default_rng(levels)
    for _ in range(5):
        grid, mask = 1.0 + random.integers(levels, size=(3, 4)), random.random((6, 12)) < 0.15
        scores = one(grid.ravel(), mask.reshape(3, 2, 4, 3).mean((1, 3)).ravel())
        truth, pixels = mask.ravel(), np.kron(grid, np.ones((2, 3))).ravel()
        assert scores["average_precision"] == pytest.approx(average_precision_score(truth, pixels))
        assert scores["auroc"] == pytest.approx(roc_auc_score(truth, pixels))
        assert scores["iou"] == pytest.approx(jaccard_score(truth, pixels >= pixels.mean()))


@pytest.mark.parametrize("levels", [3, 200, 10**9])
@pytest.mark.parametrize("shape", [(30, 9), (5, 100), (2, 40_000)])
def test_so_are_those_of_masks_in_rows_of_any_length(shape, levels):
    """Weights that differ only in their last bit do not tie, and 0 ties with -0."""
    random = np.random.default_rng(0)
    weights = 1 + np.finfo(float).eps * random.integers(levels, size=shape)
    weights[:, :2], masks = [0.0, -0.0], random.random(shape) < 0.2
    masks[:, :2] = True, False
    scores = score_queries(weights, masks)
    for name, measure in (("average_precision", average_precision_score), ("auroc", roc_auc_score)):
        assert scores[name] == pytest.approx([*map(measure, masks, weights)], abs=1e-12)
    logged = focus_true(weights, masks, np.ones(shape, bool))  # in training
    assert scores["ft"].tolist() == scores["hit"].tolist() == logged.tolist()


def test_a_perfect_pointer_hits_and_has_the_ceiling_for_its_ft():
    scores = one([0, 1, 0], [0.2, 0.55, 0])
    assert [scores[x] for x in ("hit", "hit_chance", "ft", "ft_ceiling")] == [1, 2 / 3, 0.55, 0.55]


@given(queries)
def test_padding_is_the_same_as_removing(pairs):
    attention, evidence = map(list, zip(*pairs, strict=True))
    padded = one([9, *attention, np.nan], [1, *evidence, -1], [0, *[1] * len(pairs), 0])
    assert padded == pytest.approx(one(attention, evidence), nan_ok=True)


def test_sparsity_against_direct_formulas():
    a = np.random.default_rng(0).dirichlet([0.3] * 7, size=50)
    scores = score_queries(a * 3, np.ones_like(a))
    assert scores["entropy"] == pytest.approx(stats.entropy(a, base=2, axis=1))
    assert scores["dist"] == pytest.approx(np.linalg.norm(a[:, None] - np.eye(7), axis=2).min(1))
    assert scores["nnz"].tolist() == (a > 0.01).sum(1).tolist()


@pytest.mark.parametrize("level", [0.01, 0.1, 0.3, 0.7, 1])
def test_a_weight_on_the_threshold_is_not_counted_however_it_rounds(level):
    assert one([level] * 100, [1] * 100)["nnz"] == 0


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
    assert edited["accuracy_masked"][0] == pytest.approx([0, 0, 1, 0])
    assert edited["accuracy_masked"][1] == pytest.approx([0, 0.5, 0.5, 0])


@given(queries)
def test_off_the_evidence_is_the_verdicts_block_in_the_scorer_and_the_inspector(pairs):
    attention, evidence = np.array(pairs, float).T
    valid = np.ones(len(pairs), bool)
    if evidence.all():
        with pytest.raises(InputError, match="every segment touches the evidence"):
            as_attention("masked", attention, evidence, valid)
        return
    masked = overrides(attention, evidence, valid)["accuracy_masked"]
    assert (masked @ evidence, masked.sum()) == (0, pytest.approx(1))
    assert as_attention("masked", attention, evidence, valid) == pytest.approx(masked)
    if 2 * np.count_nonzero(evidence) <= len(evidence):  # its control then has segments enough
        blocked, _ = choose_blocks(evidence, valid, np.random.default_rng(0))
        assert block(attention, blocked["cost"], valid) == pytest.approx(masked)


@given(queries, st.integers(0, 99))
def test_as_many_segments_are_blocked_with_evidence_as_without(pairs, seed):
    evidence = np.array([[*(share for _, share in pairs), 0]])
    valid, attention = np.arange(evidence.size)[None] < len(pairs), np.ones_like(evidence)
    maps, [testable] = blocks(attention, evidence, valid, np.random.default_rng(seed))
    marked, others = (evidence[(x == 0) & valid] for x in maps.values())
    count = min((evidence > 0).sum(), (evidence[valid] == 0).sum())
    assert (sorted(marked), [*others]) == (
        sorted(evidence[0])[evidence.size - count :],
        [0] * count,
    )
    assert testable == (count > 0)
    assert [x[valid].sum() for x in maps.values()] == pytest.approx([1, 1])


def test_the_other_segments_are_drawn_evenly_and_what_is_left_keeps_its_proportions():
    attention, evidence = np.tile([[4.0, 3, 2, 1], [1, 0, 0, 0]], (3000, 1, 1)).transpose(1, 0, 2)
    maps, _ = blocks(attention, evidence, attention > 0, np.random.default_rng(0))
    assert maps["cost"][0] == pytest.approx([0, 1 / 2, 1 / 3, 1 / 6])
    assert (maps["cost_random"] == 0).mean(0) == pytest.approx([0, 1 / 3, 1 / 3, 1 / 3], abs=0.03)


def test_a_fifth_is_removed_by_each_order_and_never_padding():
    attention, valid = np.array([[*range(10), 99]]), np.arange(11)[None] < 10
    found = choose_removals(attention, -attention, valid, np.random.default_rng(0))
    own, drawn, salient = (np.flatnonzero(x).tolist() for x in found.values())
    assert (own, len(drawn), salient) == ([8, 9], 2, [0, 1])
