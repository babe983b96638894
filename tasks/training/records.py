"""A run's record, run.json."""

from __future__ import annotations

import dataclasses
import platform
from collections.abc import Sequence
from dataclasses import dataclass
from hashlib import sha256
from importlib.metadata import version
from typing import TYPE_CHECKING, Any, Literal

from ..core.errors import InputError
from ..core.files import dump_json, load_json
from ..core.plugins import Plugin
from ..core.settings import TrainSettings, Value, unswept
from ..core.version import __version__
from .runs import Run

if TYPE_CHECKING:
    import torch

RECORD, WEIGHTS = "run.json", "weights.safetensors"
AGAIN = "`sdc run` brings the experiment up to date."

Status = Literal["ok", "diverged", "failed"]
Curve = list[dict[str, Any]]  # a point for each validation


@dataclass(frozen=True, kw_only=True)
class Record:
    key: str
    status: Status
    reason: str | None  # why it is not ok
    study: str
    variant: str  # in runs/, with the value of a sweep
    seed: int
    hyper: dict[str, float]
    settings: dict[str, Any]
    shards_digest: str
    code_digest: str
    epochs: int
    curve: Curve
    environment: dict[str, str]
    hardware: dict[str, Any] | None = None  # format 1 has none
    parameters: dict[str, Value] = dataclasses.field(default_factory=dict)
    step_seconds: float | None = None
    weights_sha256: str | None = None

    @property
    def folder(self) -> str:
        """Its place in runs/<experiment>."""
        return run_folder(self.variant, self.seed, self.key)

    def as_run(self, settings: TrainSettings, plugin: Plugin | None = None) -> Run:
        """The run behind this record. Its own settings replace those that have changed since."""
        # Format 1 has the checksum of the plug-in's file.
        same = (plugin.digest, sha256(plugin.modules[0].source).hexdigest()) if plugin else ("",)
        if self.code_digest.partition("+")[2] not in same:
            cause = "its plug-in has changed since it was trained"
            raise InputError(f"{self.variant} is out of date: {cause}. {AGAIN}")
        own = {k: tuple(x) if isinstance(x, list) else x for k, x in self.settings.items()}
        return Run(
            study=self.study,
            variant=unswept(self.variant),
            seed=self.seed,
            hyper=self.hyper,
            settings=dataclasses.replace(settings, variants=(unswept(self.variant),), **own),
            shards_digest=self.shards_digest,
            code_digest=self.code_digest,
            plugin=plugin,
            parameters=self.parameters,
        )

    def dump(self) -> bytes:
        return dump_json(dataclasses.asdict(self))

    @classmethod
    def load(cls, content: bytes, place: object) -> Record:
        try:
            return cls(**load_json(content, place))
        except TypeError as error:
            raise InputError(f"{place}: not a run's record ({error}).") from error


def run_folder(name: str, seed: int, key: str) -> str:
    return f"{name}_seed{seed}_{key[:8]}"


def make_record(
    run: Run,
    status: Status,
    reason: str | None = None,
    epochs: int = 0,
    curve: Sequence[dict[str, Any]] = (),
    device: torch.device | None = None,
    workers: int = 1,
    step_seconds: float | None = None,
) -> Record:
    environment = {
        "sdc-bench": __version__,
        "python": platform.python_version(),
        "torch": version("torch"),
        "numpy": version("numpy"),
        "platform": platform.platform(),
        "device": _describe(device) if device else "none",
        "precision": run.hardware.precision,
        "workers": str(workers),
    }
    return Record(
        key=run.key,
        status=status,
        reason=reason,
        epochs=epochs,
        curve=list(curve),
        environment=environment,
        step_seconds=step_seconds,
        **run.describe(),
    )


def _describe(device: torch.device) -> str:
    import torch

    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    return f"{platform.machine()} CPU ({torch.backends.cpu.get_cpu_capability()})"
