import pytest

from error_rates import LIMITS, SIMULATIONS


def is_quick(simulation):
    return simulation.examples == 10 or simulation.rate == "power" or "scenes" in simulation.case


@pytest.mark.parametrize(
    "simulation",
    [pytest.param(x, marks=[] if is_quick(x) else pytest.mark.cluster) for x in SIMULATIONS],
    ids=lambda x: f"{x.rate}: {x.case}, {x.examples}",
)
def test_a_verdict_is_seldom_wrong(simulation):
    least, most = LIMITS[simulation.rate]
    assert least <= simulation.run(simulation.trials // 4) <= most
