"""All that the stages know about a study.

A study is a package with one part for each stage. Parts are imported on demand, and `dvc.yaml`
ties each stage to its own part, so editing a figure retrains nothing.
"""

from __future__ import annotations

from dataclasses import dataclass
from importlib import import_module
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Protocol, cast

if TYPE_CHECKING:
    import torch
    from numpy.random import Generator
    from pandas import DataFrame
    from torch import Tensor

    from ...models.shared.contract import AttentionModel, Output
    from ..report.parts import Panel, Published
    from ..score.drawing import Drawing
    from ..score.results import Results
    from ..settings import DataSettings, TrainSettings
    from ..shard.reader import Columns, Shards
    from ..shard.writer import ShardWriter
    from ..train.runs import Run


Role = Literal["control", "supervised"]  # of a variant that is a yardstick, and no contender


class Batch(NamedTuple):
    inputs: Any  # all that the model sees
    label: Tensor
    evidence: Tensor  # for `judge`; it must not reach the model


class Judgement(NamedTuple):
    evidence: Tensor  # [batch, queries, segments]
    label: Tensor  # [batch, queries]
    prediction: Tensor  # [batch, queries]
    correct: Tensor  # [batch, queries], the task's score, from 0 to 1
    loss: Tensor  # [batch, queries], without regularisers, so that runs can be compared


class Task(Protocol):
    """What one run learns, and from what."""

    about: str  # the variant's method, to follow "SM is"
    role: Role | None
    evaluation_batch_size: int
    grid: tuple[int, int] | None  # rows and columns of the segments, if they lie on a grid
    # Whether runs can train as one computation: every tensor of a batch has a row for each example,
    # nothing is augmented, and the model has no buffers, dropout or branches on values.
    stackable: bool
    phase_starts: tuple[float, ...]  # the shares of the training at which the loss changes

    def build_model(self) -> AttentionModel[Any, Any]: ...

    def collate(self, split: str, rows: Columns, random: Generator | None = None) -> Batch:
        """Turn stored rows into a batch. `random` is given in training, for augmentation."""
        ...

    def loss(self, model: Any, batch: Batch, phase: int = 0) -> Tensor:
        """The training loss of each example, [batch]."""
        ...

    def judge(self, batch: Batch, output: Output) -> Judgement: ...


class SettingsPart(Protocol):
    Data: type[DataSettings]
    Train: type[TrainSettings]


class DataPart(Protocol):
    def write_shards(self, settings: Any, path: Path, writer: ShardWriter) -> dict[str, Any]:
        """Write the splits from the data at `path`. What it returns becomes `Shards.info`.

        There, `classes` names the labels, and any `notes` are shown to the user.
        """
        ...


class TrainingPart(Protocol):
    def open_task(self, run: Run, shards: Shards, device: torch.device) -> Task: ...


class ScoringPart(Protocol):
    OWN_METRICS: tuple[str, ...]

    def own_metrics(self, queries: DataFrame) -> dict[str, float]:
        """The study's metrics for one run and split, from the shared scores of each query."""
        ...

    def details(self, queries: DataFrame, maps: DataFrame, shards: Shards) -> dict[str, DataFrame]:
        """Tables that the study's figures need, from one run's test scores and attention."""
        ...

    def probe(self, model: Any, task: Task, shards: Shards) -> dict[str, DataFrame]:
        """Tables that take the model itself to make. Each variant's first seed gives them."""
        ...

    def ceiling(self, shards: Shards) -> dict[str, float] | None:
        """The Bayes rule's `accuracy` and `ft` on the test split, if the distribution is known."""
        ...

    def draw(self, shards: Shards, example: int) -> Drawing:
        """A test example, for the gallery and for `sdc inspect`."""
        ...


class FiguresPart(Protocol):
    SPARSITY_METRICS: tuple[str, ...]  # those that mean something for its number of segments
    TEST_SPLITS: dict[str, str]  # the splits that get a table, with its title

    def describe(self, results: Results) -> list[str]:
        """Paragraphs on the data and the models, and how to read the results."""
        ...

    def published(self, results: Results) -> Published | None:
        """Published figures, if these results follow the same protocol."""
        ...

    def panels(self, results: Results) -> list[Panel]: ...

    def drawing_key(self, info: dict[str, Any]) -> str:
        """How to read what `draw` makes of these shards."""
        ...


@dataclass(frozen=True)
class Study:
    package: str

    @property
    def settings(self) -> SettingsPart:
        return cast(SettingsPart, import_module(".settings", self.package))

    @property
    def data(self) -> DataPart:
        return cast(DataPart, import_module(".data", self.package))

    @property
    def training(self) -> TrainingPart:
        return cast(TrainingPart, import_module(".training", self.package))

    @property
    def scoring(self) -> ScoringPart:
        return cast(ScoringPart, import_module(".scoring", self.package))

    @property
    def figures(self) -> FiguresPart:
        return cast(FiguresPart, import_module(".figures", self.package))

    @property
    def presets(self) -> str:
        """The text of the study's presets.yaml."""
        return files(self.package).joinpath("presets.yaml").read_text("utf-8")
