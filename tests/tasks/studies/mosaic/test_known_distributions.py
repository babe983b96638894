import json

import numpy as np
import pytest
import torch
from scipy.integrate import quad
from scipy.stats import norm

from sdc.tasks.studies.mosaic.distribution import Classes, Distribution
from sdc.tasks.studies.mosaic.scoring import ceiling, probe
from sdc.tasks.studies.mosaic.training import open_task
from sdc.tasks.training.plan import plan_runs
from support import CPU, make_experiment, make_shards, write_files


@pytest.mark.parametrize(
    ("source", "noise", "accuracy", "ft"),
    [
        ("gaussians", 0.5, 0.870, 0.905),
        ("gaussians", 0.8, 0.582, 0.569),
        ("gaussians", 0, 1, 1),
        *((f"error-mode-{number}", None, 1, 1) for number in (1, 2, 3)),
    ],
)
def test_the_bayes_rule_reaches_the_reference(tmp_path, source, noise, accuracy, ft):
    shards = make_shards(tmp_path, make_experiment(source, {"noise": noise, "test": 8000}))
    margin = 0.02 if accuracy < 1 else 0
    assert ceiling(shards) == pytest.approx({"accuracy": accuracy, "ft": ft}, abs=margin)


def test_overlapping_boxes_worked_by_hand(tmp_path):
    # Half of each class lies where the other does too, and there the rule can only guess.
    boxes = {"foreground": {"a": [[0, 2]], "b": [[1, 3]]}, "background": {"c": [[5, 6]]}}
    document = json.dumps({"version": 1, "name": "boxes", "deviation": 0, **boxes})
    write_files(tmp_path / "data/boxes", {"distribution.json": document.encode()})
    shards = make_shards(tmp_path, make_experiment("boxes", {"test": 8000}))
    assert ceiling(shards) == pytest.approx({"accuracy": 0.75, "ft": 1}, abs=0.015)


def test_images_have_no_ceiling(tmp_path):
    assert ceiling(make_shards(tmp_path, make_experiment("digits"))) is None


@pytest.mark.parametrize("x", [-3, 0.2, 1.5, 4])
def test_a_noisy_box_has_the_density_of_the_convolution(x):
    classes = Classes(np.array([[1.0], [1.0]]), np.array([[2.0], [0.0]]), deviation=0.5)
    box = quad(lambda centre: norm.pdf(x, centre, 0.5) / 2, 0, 2, epsabs=0)[0]
    in_box, at_point = classes.log_density(np.array([x]))
    assert in_box - at_point == pytest.approx(np.log(box) - norm.logpdf(x, 1, 0.5))


def test_an_error_mode_fills_its_boxes(tmp_path):
    rows = make_shards(tmp_path, make_experiment("error-mode-2", {"test": 2000})).columns("test")
    is_foreground = np.arange(9) == rows["place"][:, None]
    third, background = (
        rows["segments"][is_foreground][rows["label"] == 2],
        rows["segments"][~is_foreground],
    )
    np.testing.assert_allclose([third.min(0), third.max(0)], [[-3, -2], [-2, 0]], atol=0.03)
    np.testing.assert_allclose([background.min(0), background.max(0)], [[1, -8], [2, 5]], atol=0.03)


@pytest.mark.parametrize("source", ["error-mode-1", "line"])
def test_the_maps_of_the_plane_are_the_networks_own(tmp_path, source):
    experiment = make_experiment(source, {"segments": 2}, standardise=False)
    shards = make_shards(tmp_path, experiment)
    task = open_task(plan_runs(experiment, "")[0], shards, CPU)
    torch.manual_seed(3)
    model = task.build_model().eval().requires_grad_(False)
    [row] = probe(model, task, shards)["plane"].itertuples()
    low, high = (np.resize(corner, 2) for corner in Distribution.of(shards.info).frame())
    for up, across in [(3, 120), (100, 7), (64, 20), (125, 90)]:
        point = torch.tensor(low + (high - low) * (np.array([across, up]) + 0.5) / 128).float()
        segments = (
            point[:, None] if source == "line" else torch.stack([point, torch.tensor([1.5, 2])])
        )
        attention = model.focus(segments)[:, 0].softmax(0)
        seen = attention @ segments if source == "line" else point
        assert row.focus[128 * up + across] == pytest.approx(attention[0].item(), abs=1e-5)
        assert row.answer[128 * up + across] == model.classifier(seen[None]).argmax()
