"""A run's record (run.json), and the rule that picks one run from a search."""

from __future__ import annotations

import dataclasses
import platform
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from typing import TYPE_CHECKING, Any, Literal

from ... import __version__
from ..errors import InputError
from ..files import dump_json, load_json
from ..plugins.registry import Plugin
from ..settings import TrainSettings
from ..studies import STUDIES
from .runs import Run, group_by

if TYPE_CHECKING:
    import torch

RECORD, WEIGHTS = "run.json", "weights.safetensors"
AGAIN = "`sdc run` brings the experiment up to date."

Status = Literal["ok", "diverged", "failed"]


@dataclass(frozen=True, kw_only=True)
class Record:
    key: str
    status: Status
    reason: str | None  # why it is not ok
    study: str
    variant: str
    seed: int
    hyper: dict[str, float]
    settings: dict[str, Any]
    shards_digest: str
    code_digest: str
    epochs: int
    curve: list[dict[str, Any]]
    environment: dict[str, str]
    step_seconds: float | None = None
    weights_sha256: str | None = None

    @property
    def folder(self) -> str:
        """Its place in runs/<experiment>."""
        return f"{self.variant}_seed{self.seed}_{self.key[:8]}"

    def as_run(self, settings: TrainSettings, plugin: Plugin | None = None) -> Run:
        """The run behind this record. Its own settings replace those that have changed since."""
        if self.code_digest.partition("+")[2] != (plugin.digest if plugin else ""):
            raise InputError(f"{self.variant}'s plug-in has changed since it was trained. {AGAIN}")
        own = {k: tuple(x) if isinstance(x, list) else x for k, x in self.settings.items()}
        return Run(
            study=self.study,
            variant=self.variant,
            seed=self.seed,
            hyper=self.hyper,
            settings=dataclasses.replace(settings, variants=(self.variant,), **own),
            shards_digest=self.shards_digest,
            code_digest=self.code_digest,
            plugin=plugin,
        )

    def dump(self) -> bytes:
        return dump_json(dataclasses.asdict(self))

    @classmethod
    def load(cls, content: bytes, place: object) -> Record:
        try:
            return cls(**load_json(content, place))
        except TypeError as error:
            raise InputError(f"{place}: not a run's record ({error}).") from error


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


def choose_on_validation(records: Iterable[Record]) -> list[Record]:
    """For each variant and seed, the best on validation at the end. Ties go to the lower loss."""
    searches = group_by(records, lambda x: (x.shards_digest, x.variant, x.seed))
    return [min(candidates, key=_rank) for candidates in searches]


def _rank(record: Record) -> tuple[float, ...]:
    if record.status != "ok":
        return (1,)
    last, on_loss = record.curve[-1], STUDIES[record.study].settings.Train.SELECTED_ON == "loss"
    return 0, 0 if on_loss else -last["validation_accuracy"], last["validation_loss"]


def _describe(device: torch.device) -> str:
    import torch

    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    return f"{platform.machine()} CPU ({torch.backends.cpu.get_cpu_capability()})"
