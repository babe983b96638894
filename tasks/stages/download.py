"""A source's official files -> data/<source>."""

import shutil
from pathlib import Path

from ..core.display import Display
from ..core.files import dump_json
from ..core.workspace import Workspace
from ..datasets.sources import RECEIPT, SOURCES, SourceSettings
from ..datasets.sources.fetch import fetch


def download(
    workspace: Workspace, name: str, settings: SourceSettings, folder: Path, display: Display
) -> None:
    source = SOURCES[name]
    url, query = (settings.mirror, "") if settings.mirror else (source.url, source.query)
    fetched = [fetch(url, file, workspace.downloads, display, query) for file in source.files]
    for path in fetched:
        try:
            (folder / path.name).hardlink_to(path)
        except OSError:  # another disk, or one without links
            shutil.copyfile(path, folder / path.name)
    if source.generate:
        source.generate(folder)
    checksums = {file.name: file.checksum for file in source.files}
    (folder / RECEIPT).write_bytes(dump_json({"source": name, "files": checksums}))
