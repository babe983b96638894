import pytest

from sdc.tasks.params.costs import STARTING_SECONDS, estimate
from sdc.tasks.params.presets import load_presets
from sdc.tasks.params.schema import parse_experiment
from support import from_preset

PRESETS = load_presets()


def test_an_unchanged_preset_costs_what_it_says():
    for name, preset in PRESETS.items():
        cost = estimate(parse_experiment(name, preset.experiment), {}, PRESETS)
        assert (str(cost).replace(",", ""), cost.uncounted) == (preset.cost, [])


@pytest.mark.parametrize(
    ("data", "train", "factor"),
    [
        ({}, {"epochs": 26}, 2),
        ({}, {"seeds": [0], "lr": [0.1, 0.2]}, 2 / 3),
        ({"train": [5000, 20000]}, {}, 2.5),
        ({"segments": 18}, {"variants": "SM-4"}, 1),
    ],
)
def test_the_cost_follows_the_settings(data, train, factor):
    plain = estimate(from_preset("cifar"), {}, PRESETS)
    cost = estimate(from_preset("cifar", data, **train), {}, PRESETS)
    assert (cost.preset, cost.uncounted) == ("cifar", [])
    assert cost.seconds - STARTING_SECONDS == pytest.approx(
        factor * (plain.seconds - STARTING_SECONDS)
    )


def test_what_cannot_be_weighed_is_named():
    wider = from_preset("cifar", focus_channels=[64, 64, 64, 64])
    assert estimate(wider, {}, PRESETS).uncounted == ["focus_channels"]
