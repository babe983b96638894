"""A run is one variant, one seed and one choice of hyper-parameters, named by what decides it."""

from __future__ import annotations

import copy
import dataclasses
import hashlib
import json
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, TypeVar

from ..core.plugins import Parts, Plugin
from ..core.settings import TrainSettings, Value, method_of, swept_name
from ..core.study import Study

if TYPE_CHECKING:
    import torch

    from ..datasets.shards import Shards
    from .task import Task

T = TypeVar("T")


@dataclass(frozen=True)
class Hardware:
    """What of the place where a run trains changes its numbers."""

    device: Literal["cpu", "cuda"] = "cpu"
    precision: Literal["float32", "bfloat16"] = "float32"
    workers: int = 1  # 1 as well where their number makes no difference

    def __str__(self) -> str:
        workers = f" with {self.workers} workers" if self.workers > 1 else ""
        return f"{'a GPU' if self.device == 'cuda' else 'a CPU'} in {self.precision}{workers}"


@dataclass(frozen=True, kw_only=True)
class Run:
    study: str
    variant: str
    seed: int
    hyper: dict[str, float]  # the searched settings, at this run's values
    settings: TrainSettings
    shards_digest: str
    code_digest: str  # the fingerprint of training, and after a + the plug-in's
    hardware: Hardware = Hardware()
    plugin: Plugin | None = None
    parameters: dict[str, Value] = dataclasses.field(default_factory=dict)  # of the plug-in's parts

    @property
    def name(self) -> str:
        """Its row in the results."""
        if (swept := self.settings.sweep) and swept in self.parameters:
            return swept_name(self.variant, swept, self.parameters[swept])
        return self.variant

    @property
    def parts(self) -> Parts:
        """What its plug-in brings, if it has one."""
        found = self.plugin.load()[method_of(self.variant)] if self.plugin else Parts()
        return found.with_values(self.parameters)

    def describe(self) -> dict[str, Any]:
        """All that decides the result. Other variants, seeds and rates do not."""
        lists = ("variants", "plugins", "parameters", "sweep", "seeds", *self.settings.SEARCHED)
        settings = copy.copy(self.settings)
        vars(settings).update(dict.fromkeys(lists))  # or each run would copy the whole search
        description = dataclasses.asdict(dataclasses.replace(self, plugin=None, settings=settings))
        del description["plugin"]
        for name in lists:
            del description["settings"][name]
        return description

    @cached_property
    def key(self) -> str:
        description = self.describe()
        for field in dataclasses.fields(self.settings):
            # The code has the defaults, and `hardware` the precision that came of the setting.
            if getattr(self.settings, field.name) == field.default or field.name == "bfloat16":
                description["settings"].pop(field.name, None)
        return hashlib.sha256(json.dumps(description, sort_keys=True).encode()).hexdigest()[:24]

    @property
    def shape(self) -> str:
        """Shared by runs that differ only in seed and rate, and so do the same operations."""
        return dataclasses.replace(self, seed=0, hyper={**self.hyper, "lr": 0}).key

    def open_task(self, shards: Shards[Any], device: torch.device) -> Task:
        return Study(self.study).take("training", "open_task")(self, shards, device)

    def __str__(self) -> str:
        choices = "".join(f", {name} {value:g}" for name, value in self.hyper.items())
        choices += "".join(f", {name} {value}" for name, value in self.parameters.items())
        return f"{self.variant} (seed {self.seed}{choices})"


def group_by(items: Iterable[T], key: Callable[[T], Hashable]) -> list[list[T]]:
    groups: dict[Hashable, list[T]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return list(groups.values())
