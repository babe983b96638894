import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import sdc
from sdc.tasks.core.errors import InputError

sides = st.tuples(st.integers(1, 9), st.integers(1, 9))


def test_a_box_on_a_wide_grid_worked_by_hand():
    evidence = sdc.evidence_from_boxes([5, 0, 15, 5], size_hw=(20, 30), grid_hw=(2, 3))
    assert evidence == pytest.approx([0.25, 0.5, 0, 0, 0, 0])


def test_overlap_counts_once_and_the_outside_not_at_all():
    boxes = torch.tensor([[-5, -5, 5.5, 99], [0.25, 0, 0.5, 1]])
    assert sdc.evidence_from_boxes(boxes, (1, 2), (1, 2)).tolist() == [0.75, 0]
    assert sdc.evidence_from_boxes([], (1, 2), (1, 2)).tolist() == [0, 0]


@given(sides, sides, st.integers(0, 99))
def test_a_mask_gives_the_mean_of_each_cell_of_a_finer_copy(size, grid, seed):
    mask = np.random.default_rng(seed).random(size) < 0.5
    cells = np.kron(mask, np.ones(grid)).reshape(grid[0], size[0], grid[1], size[1])
    expected = cells.mean((1, 3)).ravel()
    evidence = sdc.evidence_from_mask(mask, grid)
    assert evidence == pytest.approx(expected)
    assert ((evidence == 0) == (expected == 0)).all()


@given(sides, sides, st.lists(st.tuples(*[st.integers(0, 9)] * 4), max_size=4))
def test_boxes_equal_their_painted_mask(size, grid, boxes):
    mask = np.zeros(size)
    for x, y, width, height in boxes:
        mask[y : y + height, x : x + width] = 1
    expected = sdc.evidence_from_mask(mask, grid)
    assert sdc.evidence_from_boxes(boxes, size, grid) == pytest.approx(expected)


def test_a_resized_mask_may_pass_one_by_rounding():
    mask = np.float32([[1.0000002, 0], [0, 0]])
    assert sdc.evidence_from_mask(mask, (1, 1)) == pytest.approx([0.25])
    assert sdc.score([1, 0, 0, 0], mask.ravel())["mass"] == 1


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: sdc.evidence_from_mask([[0, 255]], (1, 1)), "values 0, 255. Which is the object"),
        (lambda: sdc.evidence_from_mask([[1, 2, 3]], (1, 1)), "values 1, 2, 3. Which is"),
        (lambda: sdc.evidence_from_boxes([0.2, 0.2, 0.5, 0.5], (224, 224), (7, 7)), "shares of"),
        (lambda: sdc.evidence_from_boxes([0, 0, 9, 9], 224, (7, 7)), "size_hw: must be a height"),
        (lambda: sdc.evidence_from_mask(np.ones((2, 2, 3)), (1, 1)), r"not \[2, 2, 3\]"),
        (lambda: sdc.evidence_from_mask([[1]], 14), "grid_hw: must be whole numbers"),
        (lambda: sdc.evidence_from_boxes([[0, 0, 1, 1], [0, 0, -1, 1]], (2, 2), (1, 1)), r"\[1\]"),
        (lambda: sdc.evidence_from_boxes([0, 0, 1], (2, 2), (1, 1)), r"\[boxes, 4\]"),
        (lambda: sdc.evidence_from_boxes([0, 0, 1, 1], (0, 2), (1, 1)), "size_hw"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(InputError, match=message):
        call()
