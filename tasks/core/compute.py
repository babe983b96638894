"""The `compute` section of params.yaml: where the work runs. Changing it reruns nothing."""

import re
from dataclasses import dataclass, replace

from .settings import Count, Positive, SettingError, Switch, Text


@dataclass(frozen=True, kw_only=True)
class ComputeSettings:
    address: Text | None = None  # of an existing Ray cluster; by default a local Ray is started
    cpus: Count | None = None  # for the local Ray; all of them by default
    gpu: Switch | None = None  # by default, whenever there is one
    runs_per_gpu: Count = 4  # of runs with one worker
    workers: Count = 1  # for each run; several train it data-parallel
    parallel_runs: Count | None = None  # by default, as many as fit
    store: Text | None = None  # the run store: a folder, or s3://bucket/folder
    checkpoint_seconds: Positive = 60.0

    def __post_init__(self) -> None:
        if self.address and not re.fullmatch(r"auto|[\w.:\[\]-]+:\d{1,5}", self.address):
            cause = "should be auto or the head's HOST:PORT, and sdc must run on one of the nodes."
            raise SettingError(("address",), cause)
        if self.store and "://" in self.store and not re.fullmatch(r"s3://[\w./-]+", self.store):
            raise SettingError(("store",), "should be a folder or s3://bucket/folder.")

    def in_one_process(self) -> "ComputeSettings":
        return replace(self, address=None, cpus=1, workers=1)
