import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import sdc
from sdc.tasks.core.errors import InputError
from support import code_blocks

ATTENTION, EVIDENCE = [0.5, 0.5, 0, 0], [1, 0, 0, 0]
EXPECTED = {
    **{"n": 1, "excluded": 0, "ft": 0.5, "ft_chance": 0.25, "mass": 0.5, "mass_chance": 0.25},
    **{"cosine": 0.7071, "cosine_chance": 0.3536, "nnz": 2, "dist": 0.7071, "entropy": 1},
    **{"spread": 0.5, "ft_ceiling": 1, "hit": 0.5, "hit_chance": 0.25, "iou": 0.5},
    **{"average_precision": 0.5, "average_precision_chance": 0.375, "iou_chance": 0.25},
    **{"auroc": 5 / 6, "auroc_chance": 0.5},
}


@pytest.mark.parametrize(
    "form",
    [
        lambda x: x,
        lambda x: [x],
        lambda x: np.array([[x]], dtype=np.float16),
        lambda x: torch.tensor([x], dtype=torch.bfloat16, requires_grad=True),
        lambda x: [torch.tensor(x, dtype=torch.float32, requires_grad=True)],
    ],
)
def test_the_worked_example_in_any_form(form):
    assert sdc.score(form(ATTENTION), form(EVIDENCE)) == pytest.approx(EXPECTED, abs=1e-4)


@given(st.lists(st.integers(1, 6), min_size=1, max_size=8), st.integers(0, 99))
def test_ragged_rows_equal_padded_ones_and_the_mean_of_each_alone(lengths, seed):
    random = np.random.default_rng(seed)
    valid = random.permuted(np.arange(6) < np.array([*lengths, 0])[:, None], axis=1)
    attention, evidence = np.where(valid, random.random((2, *valid.shape)), np.nan)
    rows = [
        [x[real] for x, real in zip(y[:-1], valid, strict=False)] for y in (attention, evidence)
    ]
    found = sdc.score(*rows)
    assert sdc.score(attention, evidence, valid) == pytest.approx(found)
    assert found["n"] == len(lengths)
    assert found["mass"] == pytest.approx(
        np.mean([a @ e / a.sum() for a, e in zip(*rows, strict=True)])
    )


def test_without_evidence_there_is_no_number():
    found = sdc.score([[1, 2]], [[0, 0]])
    assert (found["excluded"], found["ft"], found["nnz"]) == (1, None, 2)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([[1], [1, -2]], [[1], [0, 1]]), r"row 1: attention\[1\] is -2, and must be finite"),
        ((np.float16([np.inf]), [1]), r"attention\[0\] is inf"),
        (([[1, 1]], [[0, 1.5]]), r"row 0: evidence\[1\] is 1.5, and must be from 0 to 1"),
        (([[1], [1, 2]], [[1], [1]]), "row 1: attention has 2 values, and evidence has 1"),
        (([[1], [1]], [[1]]), "attention has 2 rows, and evidence has 1"),
        ((np.ones((2, 3, 3)), np.ones((2, 3, 3))), "maps on a grid or several queries"),
        (([np.ones((3, 3))], [np.ones((3, 3))]), "maps on a grid or several queries"),
        (([1], [1], [0]), "all padding"),
        (([1], [1], [-np.inf]), r"valid\[0\] is -inf, and must be true or false"),
        ((["a"], [1]), "must hold numbers"),
        (([], []), "there is no attention"),
    ],
)
def test_bad_input(arguments, message):
    with pytest.raises(InputError, match=message):
        sdc.score(*arguments)


def test_the_manuals_example():
    names = {}
    exec(code_blocks("your-maps.md", "python")[0], names)
    assert names["evidence"].tolist() == [0.5, 1, 0, 0, 0, 0]
    assert names["scores"]["mass"] == pytest.approx(0.7)


def test_the_manuals_example_of_sharpness(capsys):
    exec(code := code_blocks("reading.md", "python")[0], {})
    assert capsys.readouterr().out == code.rpartition("# ")[2]
