import numpy as np
import pytest

from sdc.tasks.studies.change.scoring.edits import edited_maps
from sdc.tasks.studies.change.scoring.pointing import box_hits, choose_threshold, peak_hits

EVIDENCE = np.array([[0.2, 0, 0, 0]] * 3 + [[0, 0, 0, 0]] * 5)


def pg_plus(maps, threshold):
    hits = peak_hits(maps, EVIDENCE, threshold)
    return (hits[:3].mean() + hits[3:].mean()) / 2


@pytest.mark.parametrize("row", [[1, 0, 0, 0], [0.25] * 4, [0, 0, 0, 0]])
def test_a_map_that_always_fires_or_never_does_gets_half(row):
    maps = np.array([row] * 8, float)
    assert pg_plus(maps, choose_threshold(maps, EVIDENCE)) == 0.5
    assert max(pg_plus(maps, x) for x in (-1, 0, 0.1, 0.5, 1)) == 0.5


def test_hits_worked_by_hand():
    maps = np.zeros((8, 4))
    maps[:5] = [[0.5, 0.1, 0, 0], [0.4, 0.4, 0, 0], [0.2, 0, 0, 0], [0, 0.31, 0, 0], [0.2] * 4]
    assert peak_hits(maps, EVIDENCE, 0.3).tolist() == [1, 0.5, 0, 0, 1, 1, 1, 1]


def test_the_papers_rule_passes_a_map_that_only_surrounds_the_change():
    corners, centre = np.array([[0.5, 0, 0, 0, 0, 0, 0, 0, 0.5]]), np.eye(9)[[4]]
    assert box_hits(corners, centre, 0.1, (3, 3)) == 1
    assert peak_hits(corners, centre, 0.1) == 0
    assert box_hits(np.eye(9)[[0]] + np.eye(9)[[2]], centre, 0.1, (3, 3)) == 0


@pytest.mark.parametrize("seed", range(20))
def test_no_threshold_is_better(seed):
    maps = np.random.default_rng(seed).integers(10, size=(8, 4)) / 10
    best = max(pg_plus(maps, x) for x in np.arange(-1, 11) / 10 + 0.05)
    assert pg_plus(maps, choose_threshold(maps, EVIDENCE)) == pytest.approx(best)


def test_the_edits():
    maps, evidence = np.array([[[0.3, 0.1], [0.1, 0.1]]]), np.array([[[0.5, 0], [0, 0]]])
    found = edited_maps(maps, evidence, decoy=np.array([[[0, 0.2], [0, 0.4]]]))
    assert {name: x.ravel().round(6).tolist() for name, x in found.items()} == {
        "oracle": [1, 0, 0, 0],
        "uniform": [0.2, 0.2, 0.1, 0.1],
        "masked": [0, 0.4, 0.1, 0.1],
        "zeroed": [0, 0, 0, 0],
        "moved": [0, 1, 0, 1],
    }
