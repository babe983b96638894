from dataclasses import dataclass
from typing import ClassVar

from sdc.tasks.settings import Count, DataSettings, ScoreSettings, TrainSettings


@dataclass(frozen=True, kw_only=True)
class Data(DataSettings):
    segments: Count = 4


@dataclass(frozen=True, kw_only=True)
class Train(TrainSettings):
    METHODS: ClassVar[tuple[str, ...]] = ("SM", "SpMax")


Score = ScoreSettings
