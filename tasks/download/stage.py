"""A source's official files -> data/<source>."""

import shutil

from ..display import Display
from ..files import dump_json, whole_folder
from ..workspace import Workspace
from .fetch import fetch
from .sources import RECEIPT, SOURCES, SourceSettings


def download(workspace: Workspace, name: str, settings: SourceSettings, display: Display) -> None:
    source = SOURCES[name]
    cache = workspace.store / "downloads"
    url, query = (settings.mirror, "") if settings.mirror else (source.url, source.query)
    fetched = [fetch(url, file, cache, display, query) for file in source.files]
    with whole_folder(workspace.source(name)) as folder:
        for path in fetched:
            shutil.copyfile(path, folder / path.name)
        if source.generate:
            source.generate(folder)
        checksums = {file.name: file.checksum for file in source.files}
        (folder / RECEIPT).write_bytes(dump_json({"source": name, "files": checksums}))
