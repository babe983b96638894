from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from sdc.tasks.datasets.drawing import Drawing, as_png, grid_regions
from sdc.tasks.report.gallery import galleries
from sdc.tasks.scoring.gallery import gallery


def card_of(attention, evidence, correct=1.0, maps=1, **stored):
    drawing = Drawing(as_png(Image.new("RGB", (8, 8))), grid_regions(1, len(attention)), "", maps)
    row = {"id": 0, "attention": np.array(attention), "evidence": np.array(evidence), "said": "x"}
    rows = gallery(pd.DataFrame([row]), [correct], lambda _: drawing)
    results = SimpleNamespace(
        name="x",
        notice="",
        chosen="A",
        info=SimpleNamespace(classes=[]),
        label=str,
        has=lambda detail: detail == "gallery",
        detail=lambda _: rows.assign(variant="A", seed=0, **stored),
    )
    [card] = next(galleries(results, ""))["data"]["cards"]
    assert card["outcome"] == rows.outcome[0]
    return card


@pytest.mark.parametrize(
    ("attention", "correct", "words"),
    [
        ([0.2, 0.7, 0.1], 1, "FTPT: looked, and right"),  # on the object's edge
        ([0.2, 0.7, 0.1], 0, "FTPF: looked, but wrong"),
        ([0.1, 0.45, 0.45], 1, "FTPT: looked, and right"),
        ([0.2, 0.1, 0.7], 1, "FFPT: right for the wrong reason"),
        ([0.2, 0.1, 0.7], 0, "FFPF: missed, and wrong"),
        ([1 / 3] * 3, 1, "Right, with no focus to judge"),
    ],
)
def test_a_card_says_that_it_missed_only_where_the_peak_is_elsewhere(attention, correct, words):
    assert card_of(attention, [0.9, 0.1, 0], correct)["lines"][0] == words


def test_a_card_that_was_stored_as_a_miss_is_worded_by_its_map():
    assert card_of([0.2, 0.7, 0.1], [0.9, 0.1, 0], outcome="ffpt")["outcome"] == "ftpt"


@pytest.mark.parametrize(
    ("attention", "evidence", "outcome", "picture"),
    [
        ([0.6, 0.1, 0.1, 0.8], [1, 0, 1, 0], "ffpt", 2),
        ([0.9, 0.1, 0.1, 0.8], [1, 0, 1, 0], "ftpt", 1),
        ([0.6, 0.1, 0.1, 0.8], [1, 0, 0, 0], "ftpt", 1),  # the second has nothing to find
    ],
)
def test_a_card_with_two_frames_says_which_is_judged(attention, evidence, outcome, picture):
    card = card_of(attention, evidence, maps=2)
    assert (card["outcome"], card["views"][0]["peaks"]) == (outcome, [0, 3])
    assert f"judges the frame on picture {picture}" in card["lines"][2]


def test_two_empty_maps_have_no_frame_to_judge():
    card = card_of([0.01, 0, 0, 0.001], [1, 0, 1, 0], maps=2)
    assert (card["outcome"], card["views"][0]["peaks"], len(card["lines"])) == ("pt", [], 3)
