"""The `compute` section of params.yaml: where the work runs, never what it computes."""

from dataclasses import dataclass

from .settings import Count, Natural, Positive, Text


@dataclass(frozen=True, kw_only=True)
class ComputeSettings:
    cpus: Count | None = None  # for the local Ray; all of them by default
    gpus: Natural | None = None  # likewise; 0 trains on the CPU
    runs_per_gpu: Count = 4
    store: Text = ".sdc/store"  # the run store
    checkpoint_seconds: Positive = 60.0
