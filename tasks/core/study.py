"""A study is a package with one part for each stage:

    settings.py    Data, Train, Score and Info, each where it differs from `core.settings`
    presets.yaml   ready experiments
    data           write_shards(settings, job), which returns the Info
    training       open_task(run, shards, device), which returns a `training.task.Task`
    scoring        SCORING, a `scoring.study.Scoring`
    figures        FIGURES, a `report.study.Figures`; it may be left out
    export         write_model(model, info, folder), for `sdc export`; it may be left out

A part is imported only by the stage that needs it, so editing a figure retrains nothing.
"""

import os
import traceback
from dataclasses import dataclass
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

from .errors import InputError, describe
from .settings import DataInfo, DataSettings, ScoreSettings, TrainSettings

STUDIES_PACKAGE = "sdc.tasks.studies"
OWN_VARIABLE = "SDC_OWN_STUDIES"  # tells the workers on this machine of a workspace's studies
UPGRADE = 'If it was written for 0.1.0, follow "A study of your own" in CHANGELOG.md.'


class BrokenStudy(InputError):
    """A user's study cannot be imported. The workspace's other experiments still work."""


class Settings(NamedTuple):
    Data: type[DataSettings] = DataSettings
    Train: type[TrainSettings] = TrainSettings
    Score: type[ScoreSettings] = ScoreSettings
    Info: type[DataInfo] = DataInfo


@dataclass(frozen=True)
class Study:
    name: str

    @property
    def package(self) -> str:
        return f"{STUDIES_PACKAGE}.{self.name}"

    @property
    def folder(self) -> Path:
        """Found without running its code, which may be a user's, and half written."""
        if not (spec := find_spec(self.package)):
            raise BrokenStudy(f"studies/{self.name}: there is no such study in this workspace.")
        return Path(str(spec.origin)).parent

    @property
    def settings(self) -> Settings:
        defaults = Settings._field_defaults.items()
        return Settings(*(self.take("settings", name, default) for name, default in defaults))

    def take(self, part: str, name: str, default: Any = None) -> Any:
        """`name` from one of its parts. With a default, the name or the part may be absent."""
        module = f"{self.package}.{part}"
        try:
            found = getattr(import_module(module), name, default)
        except Exception as error:
            if isinstance(error, ModuleNotFoundError) and error.name == module:
                found = default
            elif self.folder.parent == own_studies_folder():
                raise self._blame(error) from error
            else:
                raise
        if found is None:
            raise BrokenStudy(f"studies/{self.name}: {part}.py must define {name}. {UPGRADE}")
        return found

    def _blame(self, error: Exception) -> BrokenStudy:
        frames = [(x.filename, x.lineno) for x in traceback.extract_tb(error.__traceback__)]
        if isinstance(error, SyntaxError):
            frames.append((error.filename or "", error.lineno))
        root, cause = self.folder.parents[1], describe(error)
        places = [
            f"{Path(file).relative_to(root)}, line {line}"
            for file, line in frames
            if Path(file).is_relative_to(self.folder)
        ]
        lacking = error.name or "" if isinstance(error, ImportError) else ""
        if lacking.startswith(("sdc.tasks", "sdc.models")) and not lacking.startswith(self.package):
            cause = f"a study imports from sdc.study, and not from {lacking}. {UPGRADE}"
        return BrokenStudy(f"{places[-1] if places else f'studies/{self.name}'}: {cause}")


def own_studies_folder() -> Path | None:
    return Path(folder) if (folder := os.environ.get(OWN_VARIABLE)) else None
