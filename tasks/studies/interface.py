"""All that the stages know about a study.

A study is a package with one part for each stage. Parts are imported on demand, and `dvc.yaml`
ties each stage to its own part, so editing a figure retrains nothing.
"""

from __future__ import annotations

from dataclasses import dataclass
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Protocol, cast

from ..errors import InputError

if TYPE_CHECKING:
    import torch
    from numpy.random import Generator
    from torch import Tensor

    from ...models.shared.contract import AttentionModel, Output
    from ..report.parts import Exhibit, Panel, Published
    from ..score.drawing import Drawing
    from ..score.parts import Answer, Edit, Measured, Subject, Tables
    from ..score.results import Results
    from ..settings import DataSettings, ScoreSettings, TrainSettings
    from ..shard.job import ShardJob
    from ..shard.reader import Columns, Shards
    from ..train.runs import Run


Role = Literal["control", "supervised"]  # of a variant that is a yardstick, and no contender


class Batch(NamedTuple):
    inputs: Any  # all that the model sees
    label: Tensor
    evidence: Any  # for `judge`; it must not reach the model


class Judgement(NamedTuple):
    evidence: Tensor  # [batch, queries, segments]
    label: Tensor  # [batch, queries]
    prediction: Tensor  # [batch, queries]
    correct: Tensor  # [batch, queries], the task's score from 0 to 1, or NaN if it is unknown
    loss: Tensor  # [batch, queries], without regularisers, so that runs can be compared
    asked: Tensor | None = None  # [batch, queries], if only some count for more than the loss


class Task(Protocol):
    """What one run learns, and from what. Subclass it for the defaults."""

    about: str  # the variant's method, to follow "SM is"
    role: Role | None = None
    evaluation_batch_size: int = 128
    grid: tuple[int, int] | None = None  # rows and columns of the segments, if they lie on a grid
    # Whether runs can train as one computation: every tensor of a batch has a row for each example,
    # nothing is augmented, and the model has no buffers, dropout or branches on values.
    stackable: bool = False
    phase_starts: tuple[float, ...] = ()  # the shares of the training at which the loss changes
    timed: bool = False  # whether runs keep their time per step, and so are never the same twice
    watched: int = 0  # training examples whose accuracy joins the learning curves

    def build_model(self) -> AttentionModel[Any, Any]: ...

    def initialise(self, model: Any) -> None:
        """Set starting weights from the training data, alike on every worker."""
        return

    def rate_factor(self, phase: int) -> float:
        return 1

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
    Score: type[ScoreSettings]


class DataPart(Protocol):
    def write_shards(self, settings: Any, job: ShardJob) -> dict[str, Any]:
        """Write the splits. What it returns becomes `Shards.info`.

        There, `classes` names the labels, and any `notes` are shown to the user.
        """
        ...


class TrainingPart(Protocol):
    def open_task(self, run: Run, shards: Shards, device: torch.device) -> Task: ...


class ScoringPart(Protocol):
    OWN_METRICS: tuple[str, ...]

    def measure(self, subject: Subject) -> Measured:
        """Score one run on every split. `score.classifier` does it for models with one query."""
        ...

    def conclude(self, tables: Tables, shards: Shards) -> dict[str, Any]:
        """What summary.json should add, from all the runs' tables, "runs" among them.

        A `ceiling`, with the best possible `accuracy` and `ft`, gets a row in the report.
        """
        ...

    def answer(self, model: Any, task: Task, batch: Batch, edit: Edit | None) -> Answer:
        """What the model makes of a batch of one example, for `sdc inspect`."""
        ...

    def draw(self, shards: Shards, example: int) -> Drawing:
        """A test example, for the gallery and for `sdc inspect`."""
        ...


class FindingsPart(Protocol):
    def headline(self, results: Results) -> str:
        """A few plain sentences, for the terminal too. At least one run is ok."""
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

    def exhibits(self, results: Results) -> list[Exhibit]:
        """The study's own tables. As for `panels`, at least one run is ok."""
        ...

    def panels(self, results: Results) -> list[Panel]: ...

    def drawing_key(self, info: dict[str, Any]) -> str:
        """How to read what `draw` makes of these shards."""
        ...


@dataclass(frozen=True)
class Study:
    package: str
    extra: tuple[str, ...] = ()  # the modules of the optional dependencies that bear its name

    def check_extra(self) -> None:
        if missing := [module for module in self.extra if not find_spec(module)]:
            name = self.package.rpartition(".")[2]
            raise InputError(
                f"the {name} study needs {', '.join(missing)}. "
                f"Install with: pip install 'sdc-bench[{name}]'"
            )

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
    def findings(self) -> FindingsPart:
        return cast(FindingsPart, import_module(".findings", self.package))

    @property
    def figures(self) -> FiguresPart:
        return cast(FiguresPart, import_module(".figures", self.package))

    @property
    def presets(self) -> str:
        """The text of the study's presets.yaml."""
        file = self.folder / "presets.yaml"
        return file.read_text("utf-8") if file.exists() else "{}"

    @property
    def folder(self) -> Path:
        """Found without running its code, which may be a user's, and half written."""
        spec = find_spec(self.package)
        assert spec is not None
        return Path(str(spec.origin)).parent
