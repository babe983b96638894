"""data/<source> -> shards/<experiment>."""

from pathlib import Path
from typing import Any

from ..core.display import Display
from ..core.settings import DataInfo, Experiment, SettingError
from ..core.study import UPGRADE, BrokenStudy, Study
from ..core.workspace import Workspace
from ..datasets.shard_writer import ShardJob, ShardWriter


def shard(
    workspace: Workspace, experiment: Experiment, folder: Path, display: Display, **devices: Any
) -> None:
    """`devices` are the fields of `ShardJob` that say where a backbone runs."""
    write_shards, notes = Study(experiment.study).take("data", "write_shards"), ()
    for case in experiment.cases:
        (folder / case.name).mkdir(exist_ok=True)
        writer = ShardWriter(folder / case.name)
        job = ShardJob(
            path=workspace.root / experiment.data.path,
            writer=writer,
            workspace=workspace,
            display=display,
            **devices,
        )
        try:
            info = write_shards(case.data, job)
        except SettingError as error:  # a setting that only the data could prove wrong
            section = ("experiments", experiment.name, "data")
            raise error.as_input_error("params.yaml", section) from error
        if not isinstance(info, DataInfo):
            cause = "write_shards must return a DataInfo"
            raise BrokenStudy(f"studies/{experiment.study}: {cause}. {UPGRADE}")
        writer.write_manifest(info)
        counts = (f"{sum(s['rows'] for s in writer.tables[x]):,} {x}" for x in writer.splits)
        display.note(f"{case.name} examples: {', '.join(counts)}".strip())
        notes = info.notes
    for note in notes:
        display.note(note)
