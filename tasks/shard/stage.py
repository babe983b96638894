"""data/<source> -> shards/<experiment>."""

from ..display import Display
from ..files import whole_folder
from ..settings import Experiment, SettingError
from ..studies import STUDIES
from ..workspace import Workspace
from .writer import ShardWriter


def shard(workspace: Workspace, experiment: Experiment, display: Display) -> None:
    study = STUDIES[experiment.study]
    path = workspace.root / experiment.data.path
    with whole_folder(workspace.shards(experiment.name)) as folder:
        writer = ShardWriter(folder)
        try:
            info = study.data.write_shards(experiment.data, path, writer)
        except SettingError as error:  # a setting that only the data could prove wrong
            section = ("experiments", experiment.name, "data")
            raise error.as_input_error("params.yaml", section) from error
        writer.write_manifest(info)
    counts = (f"{sum(s['rows'] for s in writer.tables[x]):,} {x}" for x in writer.splits)
    display.note(f"examples: {', '.join(counts)}")
