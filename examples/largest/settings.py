from dataclasses import dataclass

from sdc.study import Count, DataSettings, TrainSettings


@dataclass(frozen=True, kw_only=True)
class Data(DataSettings):
    segments: Count = 4


class Train(TrainSettings):
    METHODS = ("SM", "SpMax")
