"""A run is one variant, one seed and one choice of hyper-parameters, named by what decides it."""

import dataclasses
import hashlib
import itertools
import json
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from ..plugins.registry import Plugin
from ..settings import Experiment, TrainSettings
from ..studies import BUILT_IN, STUDIES
from ..workspace import PACKAGE

T = TypeVar("T")

# The code that can change what a run learns. dvc.yaml lists all of it for the train stage.
TRAINING_CODE = (
    "models/shared",
    "models/{study}",
    "tasks/datasets/text.py",
    "tasks/plugins/mechanism.py",
    "tasks/plugins/registry.py",
    "tasks/score/focus.py",
    "tasks/shard/reader.py",
    "tasks/studies/{study}/training",
    "tasks/train/augment.py",
    "tasks/train/classifier.py",
    "tasks/train/evaluate.py",
    "tasks/train/feed.py",
    "tasks/train/gradients.py",
    "tasks/train/learner.py",
    "tasks/train/loop.py",
    "tasks/train/process.py",
    "tasks/train/team.py",
    "tasks/train/transfer.py",
)


@dataclass(frozen=True, kw_only=True)
class Run:
    study: str
    variant: str
    seed: int
    hyper: dict[str, float]  # the searched settings, at this run's values
    settings: TrainSettings
    shards_digest: str
    code_digest: str  # ours, and after a + the plug-in's
    plugin: Plugin | None = None

    def describe(self) -> dict[str, Any]:
        """All that decides the result. Other variants, seeds and rates do not."""
        description = dataclasses.asdict(self)
        del description["plugin"]
        for name in ("variants", "plugins", "seeds", *self.settings.SEARCHED):
            del description["settings"][name]
        return description

    @cached_property
    def key(self) -> str:
        return hashlib.sha256(json.dumps(self.describe(), sort_keys=True).encode()).hexdigest()[:24]

    @property
    def shape(self) -> str:
        """Shared by runs that differ only in seed and rate, and so do the same operations."""
        return dataclasses.replace(self, seed=0, hyper={**self.hyper, "lr": 0}).key

    def __str__(self) -> str:
        choices = "".join(f", {name} {value:g}" for name, value in self.hyper.items())
        return f"{self.variant} (seed {self.seed}{choices})"


def plan_runs(
    experiment: Experiment, shards_digest: str, plugins: Mapping[str, Plugin] | None = None
) -> list[Run]:
    """`plugins` gives the one behind each variant that is not built in."""
    settings, code = experiment.train, code_digest(experiment.study)
    runs = []
    for variant, seed in itertools.product(settings.variants, settings.seeds):
        names, plugin = settings.searched_by(variant), (plugins or {}).get(variant)
        for values in itertools.product(*(getattr(settings, name) for name in names)):
            run = Run(
                study=experiment.study,
                variant=variant,
                seed=seed,
                hyper=dict(zip(names, values, strict=True)),
                settings=settings,
                shards_digest=shards_digest,
                code_digest=f"{code}+{plugin.digest}" if plugin else code,
                plugin=plugin,
            )
            runs.append(run)
    return runs


def group_by(items: Iterable[T], key: Callable[[T], Hashable]) -> list[list[T]]:
    groups: dict[Hashable, list[T]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return list(groups.values())


def code_digest(study: str, package: Path = PACKAGE) -> str:
    digest = hashlib.sha256()
    for entry in TRAINING_CODE:
        name = entry.format(study=study)
        path = package / name
        if study not in BUILT_IN and name.startswith("tasks/studies/"):
            path = STUDIES[study].folder / "training"
        for file in sorted(path.rglob("[!.]*.py")) if path.suffix != ".py" else [path]:
            digest.update((name / file.relative_to(path)).as_posix().encode() + b"\0")
            digest.update(file.read_bytes())
    return digest.hexdigest()
