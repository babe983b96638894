"""A rough time for an experiment: that of the nearest preset, scaled by the work to do."""

import dataclasses
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from ..core.plugins import Plugin
from ..core.settings import Experiment
from ..training.plan import search
from .presets import Preset
from .schema import parse_experiment

STARTING_SECONDS = 20  # of the CPU, whatever the size
_UNITS = {"min on 2 cores": 120, "core-hours": 3600}  # in CPU seconds
_COST = re.compile(rf"(\d+(?:\.\d+)?) ({'|'.join(_UNITS)})")
# Settings that `_work` counts, or that take no time.
_COUNTED = {"variants", "seeds", "epochs", "train", "segments", "parameters", "sweep", "plugins"}


class Cost(NamedTuple):
    seconds: float  # of the CPU
    preset: str
    uncounted: list[str]  # the settings that differ from the preset's in ways that we cannot weigh

    def __str__(self) -> str:
        if self.seconds > 3 * 3600:
            return f"{float(f'{self.seconds / 3600:.2g}'):,.0f} core-hours"
        minutes = self.seconds / 120
        return f"{minutes:.0f} min on 2 cores" if minutes >= 0.75 else "under a minute"


def count_runs(experiment: Experiment, plugins: Mapping[str, Plugin]) -> int:
    return len(experiment.cases) * len([*search(experiment.train, plugins)])


def estimate(
    experiment: Experiment, plugins: Mapping[str, Plugin], presets: Mapping[str, Preset]
) -> Cost | None:
    """None if no preset of its study has a cost in our units."""
    costs = []
    for name, preset in presets.items():
        if preset.experiment["study"] == experiment.study and (
            cost := _COST.fullmatch(preset.cost)
        ):
            known = parse_experiment(name, preset.experiment)
            whole = float(cost[1]) * _UNITS[cost[2]] - STARTING_SECONDS
            share = _work(experiment, plugins, known) / _work(known, {}, experiment)
            seconds = STARTING_SECONDS + max(whole, 0) * share
            costs.append(Cost(seconds, name, _differences(experiment, known)))
    return min(costs, key=lambda x: (x.preset != experiment.name, len(x.uncounted)), default=None)


def _work(experiment: Experiment, plugins: Mapping[str, Plugin], other: Experiment) -> float:
    """Runs × epochs × examples × segments. The last two count only where both have a number."""
    runs = count_runs(experiment, plugins) / len(experiment.cases)
    sizes = [1.0] * len(experiment.cases)
    for name in ("train", "segments"):
        if all(_is_count(getattr(x.data, name, None)) for x in (experiment, other)):
            sizes = [
                n * getattr(x.data, name) for n, x in zip(sizes, experiment.cases, strict=True)
            ]
    return runs * experiment.train.epochs * sum(sizes)


def _differences(experiment: Experiment, known: Experiment) -> list[str]:
    mine, theirs = (
        dataclasses.asdict(x.data) | dataclasses.asdict(x.train) for x in (experiment, known)
    )
    counted = {*_COUNTED, *experiment.train.SEARCHED, "seed"}
    if not all(_is_count(x.get("train")) for x in (mine, theirs)):
        counted.remove("train")
    return [name for name in mine if name not in counted and mine[name] != theirs[name]]


def _is_count(value: Any) -> bool:
    return isinstance(value, int) and value > 0
