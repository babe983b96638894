import itertools

import numpy as np
import pytest

from sdc.tasks.metrics.baselines import (
    COMPARED,
    score_borrowed,
    score_top,
    top_count,
)
from sdc.tasks.metrics.measures import score_queries


def test_top_20_keeps_its_share_of_the_grid():
    assert [top_count(cells) for cells in (196, 49, 36, 4)] == [20, 5, 4, 1]


@pytest.mark.parametrize("levels", [1, 3, 1000])
def test_top_cells_are_averaged_over_every_way_to_break_a_tie(levels):
    random = np.random.default_rng(levels)
    attention, evidence = 1.0 + random.integers(levels, size=20), random.random(20)
    pairs = [list(pair) for pair in itertools.combinations(range(20), 2)]
    best = max(attention[pair].sum() for pair in pairs)
    maps = np.array([np.eye(20)[pair].sum(0) for pair in pairs if attention[pair].sum() == best])
    expected = score_queries(maps, np.tile(evidence, (len(maps), 1)))
    found = score_top(attention[None], evidence[None])
    assert [found[x][0] for x in COMPARED] == pytest.approx([expected[x].mean() for x in COMPARED])


def test_borrowed_attention_is_another_images_and_of_the_same_kind_if_it_can_be():
    example, kind = np.array([0, 0, 1, 2]), np.array([7, 7, 8, 7])
    evidence = np.tile([0.1, 0.2, 0.3, 0.4], (4, 1))  # so that the mass names the lender
    assert score_borrowed(np.eye(4), evidence, example, kind)["mass"] == pytest.approx(
        [0.4, 0.4, 0.4, 0.1]
    )
    assert np.isnan(score_borrowed(np.eye(4), evidence, np.zeros(4, int), kind)["mass"]).all()
