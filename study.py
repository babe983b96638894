"""All that a study of your own imports. docs/your-study.md says how to write one.

A name is imported when it is first used, so settings load without torch, and a part of your study
depends only on the code behind the names that it takes.
"""

from typing import TYPE_CHECKING

from .tasks.core.lazy import export_lazily

if TYPE_CHECKING:
    from .models.shared.contract import AttentionModel, Output
    from .models.shared.mechanisms import MECHANISMS, Mechanism
    from .tasks.core.errors import InputError
    from .tasks.core.results import Results
    from .tasks.core.settings import (
        Count,
        DataInfo,
        DataSettings,
        Limits,
        Natural,
        NonNegative,
        Positive,
        ScoreSettings,
        SettingError,
        Several,
        Share,
        Switch,
        Text,
        TrainSettings,
        method_of,
    )
    from .tasks.datasets.drawing import Drawing, as_png, draw_tiles, grid_regions
    from .tasks.datasets.evidence import evidence_from_boxes, evidence_from_mask
    from .tasks.datasets.shard_writer import ShardJob
    from .tasks.datasets.shards import Columns, Shards
    from .tasks.report.findings import widest_gap
    from .tasks.report.parts import Exhibit, Panel, Published, Table
    from .tasks.report.plots import accuracy_against_ft
    from .tasks.report.study import Figures
    from .tasks.report.tables import results_table
    from .tasks.scoring.classifier import measure_classifier
    from .tasks.scoring.parts import Answer, Edit, RunScores, Tables, TrainedModel
    from .tasks.scoring.rivals import Salience
    from .tasks.scoring.splits import score_split
    from .tasks.scoring.study import Scoring
    from .tasks.training.feed import in_order
    from .tasks.training.runs import Run
    from .tasks.training.task import Batch, ClassifierTask, Judgement, Task

__getattr__, __dir__ = export_lazily(__name__)
