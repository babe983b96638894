import numpy as np
import pandas as pd
import pytest
from PIL import Image

from sdc.tasks.metrics.shown_examples import at_random, extremes
from sdc.tasks.report.overlays import draw_overlay, draw_under_spectrogram, top_half
from sdc.tasks.report.passages import shade

MAGENTA, BLUE, ORANGE = (255, 0, 255), (31, 143, 255), (255, 169, 14)


def where(picture, colour):
    """Give the top, left, bottom and right of the pixels of that colour."""
    found = np.argwhere((np.asarray(picture) == colour).all(-1))
    return [*found.min(0), *found.max(0) + 1]


def test_an_overlay_keeps_the_colour_under_the_weight_and_hatches_the_evidence():
    evidence = np.zeros((100, 200))
    evidence[50:, :100] = 1
    drawn = draw_overlay(Image.new("RGB", (200, 100), MAGENTA), np.eye(2, 4, 3), evidence)
    assert where(drawn, ORANGE) == [0, 150, 50, 200]
    assert where(drawn, MAGENTA) == [3, 153, 47, 197]
    assert where(drawn, BLUE) == [50, 0, 100, 100]
    assert where(drawn.crop((10, 60, 90, 90)), BLUE) == [0, 0, 30, 80]


def test_the_bars_stand_under_their_moments():
    drawn = draw_under_spectrogram(Image.new("RGB", (400, 20)), np.array([[0, 0, 3, 0]]))
    assert where(drawn, ORANGE)[1::2] == [200, 300]


@pytest.mark.parametrize(
    ("weights", "marked"),
    [([4, 3, 2, 1], [1, 1, 0, 0]), ([1, 1, 1], [0] * 3), ([0, 0], [0, 0]), ([3, 2, 2], [1, 0, 0])],
)
def test_the_cells_that_hold_half_of_the_weight(weights, marked):
    assert top_half(np.array([weights])).tolist() == [marked]


def test_evidence_that_fills_its_picture_makes_no_example_best_or_worst():
    masses = {"mass": [0.95, 0.7, 0.1, 0.4, np.nan], "mass_chance": [0.99, 0.2, 0.1, 0.3, np.nan]}
    assert extremes(pd.DataFrame({"id": range(5), **masses}), 1) == ([1], [2])


def test_each_label_has_its_turn_among_the_examples_that_have_every_map():
    rows = pd.DataFrame({"id": range(40), "mass": 0.5, "label": [*"a" * 38, *"bb"]})
    drawn = at_random(pd.concat([rows, rows[1::2]]), 2)
    assert (39 in drawn, [x % 2 for x in drawn]) == (True, [1, 1])


def test_a_long_text_loses_no_word():
    pieces, weights = [f"w{n} " for n in range(5000)], np.full(5000, 1e-6)
    weights[[100, 101, 102]] = 1
    stretches = shade(pieces, weights, np.eye(1, 5000, 4000)[0])
    words = [x for stretch in stretches for x in stretch.words]
    assert "".join(x.text + x.after for x in words) == "".join(pieces)
    assert [x.is_near for x in stretches] == [False, True, False, True, False]
    assert ([x.text for x in words if x.is_evidence], len(words)) == (["w4000"], 43 + 41 + 3)
