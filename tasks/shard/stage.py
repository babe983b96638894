"""data/<source> -> shards/<experiment>."""

from ..display import Display
from ..files import whole_folder
from ..settings import Experiment, SettingError
from ..studies import STUDIES
from ..workspace import Workspace
from .job import ShardJob
from .writer import ShardWriter


def shard(
    workspace: Workspace, experiment: Experiment, display: Display, may_use_gpu: bool = True
) -> None:
    study = STUDIES[experiment.study]
    path = workspace.root / experiment.data.path
    info = {}
    with whole_folder(workspace.shards(experiment.name)) as folder:
        for case in experiment.cases:
            (folder / case.name).mkdir(exist_ok=True)
            writer = ShardWriter(folder / case.name)
            job = ShardJob(
                path=path,
                writer=writer,
                workspace=workspace,
                display=display,
                may_use_gpu=may_use_gpu,
            )
            try:
                info = study.data.write_shards(case.data, job)
            except SettingError as error:  # a setting that only the data could prove wrong
                section = ("experiments", experiment.name, "data")
                raise error.as_input_error("params.yaml", section) from error
            writer.write_manifest(info)
            counts = (f"{sum(s['rows'] for s in writer.tables[x]):,} {x}" for x in writer.splits)
            display.note(f"{case.name} examples: {', '.join(counts)}".strip())
    for note in info.get("notes", ()):
        display.note(note)
