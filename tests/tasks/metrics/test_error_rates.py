import pytest

from error_rates import LIMITS, SIMULATIONS


def marks(simulation):
    if (simulation.case, simulation.examples) == ("over salience", 80):
        return pytest.mark.xfail(reason="so slight a lead is found 70% of the time", strict=True)
    is_quick = simulation.examples == 10 or simulation.rate in ("power", "coverage")
    return () if is_quick else pytest.mark.cluster


@pytest.mark.parametrize(
    "simulation",
    [pytest.param(x, marks=marks(x)) for x in SIMULATIONS],
    ids=lambda x: f"{x.rate}: {x.case}, {x.examples}",
)
def test_a_verdict_is_seldom_wrong(simulation):
    """The benchmark's first trials. Those that fit rivals or run a model are the fewer."""
    least, most = LIMITS[simulation.rate]
    trials = simulation.trials if simulation.trials > 400 else simulation.trials // 4
    assert least <= simulation.run(trials) <= most
